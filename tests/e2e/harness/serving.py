"""HTTP servers on loopback, and certificates for them."""

import contextlib
import subprocess
import threading
from http.server import ThreadingHTTPServer


@contextlib.contextmanager
def serving(handler):
    """Yields a running server, whose `host` is its address and port."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def certificate(folder, name, subject="IP:127.0.0.1"):
    """Makes one that is self-signed. Returns its files under the keys of darn's configuration."""
    tls = {"cert_file": folder / f"{name}.crt", "key_file": folder / f"{name}.key"}
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=darn".split()
    files = ["-out", tls["cert_file"], "-keyout", tls["key_file"], "-addext", f"subjectAltName={subject}"]
    subprocess.run([*request, *files], check=True, capture_output=True)
    return tls
