"""What psql does only at a terminal."""
import os
import pty
import select
import subprocess
import unittest


class Terminal(unittest.TestCase):
    def setUp(self):
        self.terminal, inner = pty.openpty()
        command = [os.environ["PSQL"], "-X", "-v", "HISTFILE=/dev/null", "-P", "pager=off"]
        self.psql = subprocess.Popen(
            command, stdin=inner, stdout=inner, stderr=inner, start_new_session=True, env={**os.environ, "TERM": "dumb"}
        )
        self.addCleanup(self.psql.wait)
        self.addCleanup(self.psql.kill)
        self.type("", "penstock=#")

    def type(self, keys, expected):
        os.write(self.terminal, keys.encode())
        shown = b""
        while expected.encode() not in shown:
            self.assertTrue(select.select([self.terminal], [], [], 30)[0], f"{expected!r} is not in {shown!r}")
            shown += os.read(self.terminal, 4096)

    def test_completion(self):
        self.type("SELECT * FROM peo\t", "people ")
        self.type("WHERE bal\t", "balance ")
        self.type("> 10;\n", "(1 row)")
        self.type("\\d shop.tot\t", "totals ")
        self.type("\n", "numeric")

    def test_password(self):
        self.type("CREATE ROLE typist LOGIN;\n", "CREATE ROLE\r\n")
        self.type("\\password typist\n", "Enter new password")
        self.type("new secret\n", "again")
        self.type("new secret\n", "penstock=#")
        login = [os.environ["PSQL"], "-XAt", "-U", "typist", "-c", "SELECT current_user"]
        self.assertEqual(subprocess.check_output(login, env={**os.environ, "PGPASSWORD": "new secret"}), b"typist\n")
