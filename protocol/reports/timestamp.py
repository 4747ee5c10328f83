"""RFC 3161 timestamps: an outside party's word on when a signature existed."""

from collections.abc import Sequence
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from rfc3161_client import (
    HashAlgorithm,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from protocol.errors import ChainmarkError, CheckError, first_line


def first_certificate(data: bytes) -> str:
    """The certificate alone, whatever else the PEM file holds: the result is published."""
    try:
        return x509.load_pem_x509_certificates(data)[0].public_bytes(Encoding.PEM).decode()
    except ValueError:
        raise ChainmarkError("That is not a PEM certificate. `openssl x509` converts other forms.") from None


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
