"""Runs `darn sandbox`."""


class Sandboxes:
    def __init__(self, darn):
        self.darn = darn

    def __call__(self, *args, **options):
        return self.darn("sandbox", *args, **options)

    def json(self, *args, **options):
        return self.darn.json("sandbox", *args, **options)

    def sh(self, name, script, **options):
        return self("exec", name, "--", "sh", "-c", script, **options).stdout

    def listed(self):
        return {row["name"]: row for row in self.json("list")}
