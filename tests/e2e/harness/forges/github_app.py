"""A GitHub App: its key, the checks on its JSON web tokens, and its installation tokens."""

import base64
import json
import re
import secrets
import subprocess
import tempfile
import time


def decode(part):
    return base64.urlsafe_b64decode(part + "=" * (-len(part) % 4))


class App:
    """`lifetime` is that of the next tokens, in seconds. `tokens` maps those issued to their ends."""

    id, installation, slug = 4242, 5_000_000_001, "darn-app"
    permissions = dict.fromkeys(("contents", "issues", "pull_requests", "statuses"), "write")
    permissions |= dict.fromkeys(("actions", "checks", "metadata"), "read")

    def __init__(self, folder):
        self.key_file = folder / "app.pem"
        subprocess.run(["openssl", "genrsa", "-traditional", "-out", self.key_file, "2048"], check=True)
        self.lifetime, self.tokens = 3600, {}

    def verifies(self, text, signature):
        with tempfile.NamedTemporaryFile() as file:
            file.write(signature)
            file.flush()
            argv = ["openssl", "dgst", "-sha256", "-prverify", self.key_file, "-signature", file.name]
            return subprocess.run(argv, input=text.encode(), capture_output=True).returncode == 0

    def check_jwt(self, scheme, token):
        """What is wrong with it, or None."""
        if scheme != "Bearer" or not re.fullmatch(r"[\w-]+\.[\w-]+\.[\w-]+", token):
            return "A JSON web token could not be decoded"
        text, _, signature = token.rpartition(".")
        if not self.verifies(text, decode(signature)):
            return "A JSON web token could not be decoded"
        header, claims = (json.loads(decode(part)) for part in text.split("."))
        if header.get("alg") != "RS256" or str(claims.get("iss")) != str(self.id):
            return "'Issuer' claim ('iss') must be an Integer"
        if not isinstance(claims.get("iat"), int) or claims["iat"] > time.time():
            return "'Issued at' claim ('iat') must be an Integer representing the time that the assertion was issued"
        if not isinstance(claims.get("exp"), int) or claims["exp"] <= time.time():
            return "'Expiration time' claim ('exp') must be a numeric value representing the future time"
        if claims["exp"] > time.time() + 600:
            return "'Expiration time' claim ('exp') is too far in the future"

    def issue(self):
        token = f"ghs_{self.id}_" + ".".join(secrets.token_urlsafe(size) for size in (27, 290, 64))
        self.tokens[token] = time.time() + self.lifetime
        return token, self.tokens[token]

    def accepts(self, token):
        return self.tokens.get(token, 0) > time.time()

    def expire(self):
        """Ends every token so far, whatever was promised."""
        self.tokens = dict.fromkeys(self.tokens, 0)
