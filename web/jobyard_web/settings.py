"""The web server's settings."""

from jobyard.settings import Setting, text, whole_number

HOST = Setting("host", text, "127.0.0.1", "The loopback address for the console.")
PORT = Setting("port", whole_number(0, 65535), "8080", "The port for the console. 0 takes any free one.")
