import hashlib
import hmac
from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from protocol.maths import hash_chain, veil

shapes = st.tuples(st.integers(1, 13), st.integers(1, 13), st.sampled_from([1, 3]))
keys = st.binary(min_size=1, max_size=40)


def naive_hx(data, key):
    result = b""
    while data:
        block, data = data[:32], data[32:]
        result += hashlib.sha256(block + key).digest()[: len(block)]
    return result


@given(arrays(np.uint8, shapes), keys, st.integers(1, 5), st.integers(2, 1000))
def test_chain_and_labels_equal_a_naive_implementation(image, key, length, classes):
    expected = [bytes(int(image[place]) for place in product(*map(range, image.shape)))]
    while len(expected) < length:
        expected.append(naive_hx(expected[-1], key))

    triggers = hash_chain.chain(np.asfortranarray(image), key, length)

    assert triggers.shape == (length, *image.shape)
    assert [trigger.tobytes() for trigger in triggers] == expected
    labels = [int(hashlib.sha256(link).hexdigest(), 16) % classes for link in expected]
    assert hash_chain.paper_labels(triggers, classes) == labels


def naive_veiled_trigger(covers, link, tint):
    count, height, width, channels = covers.shape
    first = int.from_bytes(link[:8]) % count
    second = (first + 1 + int.from_bytes(link[8:16]) % (count - 1)) % count
    trigger = np.zeros(covers.shape[1:], np.uint8)
    last = veil.GRID - 1
    for y, x, c in product(range(height), range(width), range(channels)):
        down, across = Fraction(2 * y + 1, 2 * height) * last, Fraction(2 * x + 1, 2 * width) * last
        wash = sum(
            max(0, 1 - abs(down - i))
            * max(0, 1 - abs(across - j))
            * (2 * link[16 + (i * veil.GRID + j) * channels + c] - 255)
            for i, j in product(range(veil.GRID), repeat=2)
        )
        blend = (int(covers[first, y, x, c]) + int(covers[second, y, x, c])) // 2
        trigger[y, x, c] = min(255, max(0, blend + Fraction(wash) * tint // 255))
    return trigger


@given(
    st.tuples(st.integers(2, 5), st.integers(1, 5), st.integers(1, 5), st.sampled_from([1, 3])).flatmap(
        lambda shape: arrays(np.uint8, shape)
    ),
    keys,
    st.integers(0, 255),
)
def test_veiled_triggers_equal_a_naive_implementation(covers, key, tint):
    link = b"".join(index.to_bytes(32) for index in range(veil.LINK_BLOCKS))
    for trigger in veil.veiled_triggers(covers, key, 2, tint):
        link = naive_hx(link, key)
        assert np.array_equal(trigger, naive_veiled_trigger(covers, link, tint))


@given(keys, st.integers(2, 1000))
def test_a_veiled_label_is_the_whole_hmac_of_its_index(key, classes):
    expected = [
        int(hmac.new(key, bytes(7) + bytes([i]), "sha256").hexdigest(), 16) % classes for i in range(4)
    ]
    assert veil.veiled_labels(key, 4, classes) == expected
