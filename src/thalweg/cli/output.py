"""The one way that the command prints."""

import sys

import click

from thalweg.text import printable_lines


def echo(text: object, err: bool = False) -> None:
    """What the stream can't encode is escaped: on Windows, a pipe or a file usually has no Greek."""
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable_lines(text).encode(encoding, "backslashreplace").decode(encoding), err=err)
