"""RFC 3161 timestamps: an outside party's word on when a signature existed."""

from collections.abc import Sequence
from datetime import datetime

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from protocol.errors import CheckError, first_line


def request_for(message: bytes) -> bytes:
    return TimestampRequestBuilder().data(message).hash_algorithm(HashAlgorithm.SHA256).build().as_bytes()


def verified_time(response: bytes, message: bytes, roots: Sequence[str]) -> datetime:
    """The time in a DER response, if it covers `message` and chains to one of the PEM `roots`."""
    try:
        certificates = [x509.load_pem_x509_certificate(root.encode()) for root in roots]
        stamp = decode_timestamp_response(response)
        VerifierBuilder(roots=certificates).build().verify_message(stamp, message)
        return stamp.tst_info.gen_time
    except (VerificationError, ValueError) as error:
        raise CheckError(f"The timestamp does not hold ({first_line(error)}).") from None
