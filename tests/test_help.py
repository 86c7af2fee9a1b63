"""Each command's --help can be used without the manual."""

import shlex

import click
import pytest

from seatrial.cli.main import cli


def commands(command, path):
    yield path, command
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


COMMANDS = dict(commands(cli, ("seatrial",)))


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_the_help_explains_each_option_and_has_examples_that_parse(path):
    command = COMMANDS[path]
    assert [param.name for param in command.params if isinstance(param, click.Option) and not param.help] == []
    examples = [
        shlex.split(line, comments=True)
        for line in command.help.partition("Example")[2].split("\n\n")[0].splitlines()[1:]
    ]
    assert any(tuple(words[: len(path)]) == path for words in examples)
    for words in filter(None, examples):
        named = max((each for each in COMMANDS if tuple(words[: len(each)]) == each), key=len)
        COMMANDS[named].make_context(named[-1], words[len(named) :])
