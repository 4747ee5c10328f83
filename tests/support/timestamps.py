"""A timestamp authority on loopback, in which `openssl ts` does all the work."""

import subprocess
from contextlib import contextmanager

from tests.support.endpoints import serving

CONFIG = """
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
[req]
distinguished_name = none
[none]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[leaf]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = critical, timeStamping
"""


@contextmanager
def timestamp_authority(folder):
    """The server, with its root certificate's path as `root`."""

    def openssl(arguments, data=None):
        command = ["openssl", *arguments.split(), "-config", "tsa.cnf"]
        return subprocess.run(command, cwd=folder, input=data, check=True, capture_output=True).stdout

    folder.mkdir(exist_ok=True)
    (folder / "tsa.cnf").write_text(CONFIG)
    (folder / "serial").write_text("01\n")
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    openssl(f"{new} -subj /CN=root -extensions root -keyout root.key -out root.pem")
    openssl(f"{new} -subj /CN=tsa -extensions leaf -keyout tsa.key -out tsa.pem -CA root.pem -CAkey root.key")
    with serving(lambda request: openssl("ts -reply -queryfile /dev/stdin", request.body)) as server:
        server.root = folder / "root.pem"
        yield server
