"""`seatrial keys`: creates, lists and revokes a server's API keys."""

from pathlib import Path
from typing import get_args

import click

from seatrial.cli.console import printed_page
from seatrial.cli.serve import server_config_option
from seatrial.core.records import Role
from seatrial.reports.content.model import Table
from seatrial.service.hosted import keys as api_keys
from seatrial.service.hosted.access import as_operator
from seatrial.service.hosted.paging import Window

_MOST_LISTED = 1_000_000


@click.group()
def keys() -> None:
    """Create, list and revoke the server's API keys.

    These commands work directly on the store that `seatrial serve` uses, so they need no key themselves.

    \b
    Example:
      seatrial keys create --role developer --name ci
    """


@keys.command()
@server_config_option
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
    required=True,
    help="A developer can save, run and promote. An admin can also loosen or override the gate, and manage "
    "keys. An owner can also manage owners' keys. A viewer can only call GET /me.",
)
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    metavar="S...",
    help="agents:read allows GET requests, and agents:write allows all others. [default: both]",
)
@click.option("--name", help="The name that the audit trail shows for this key.")
@click.argument("more_scopes", nargs=-1, metavar="")
def create(
    config: Path | None, role: str, scopes: tuple[str, ...], name: str | None, more_scopes: tuple[str, ...]
) -> None:
    """Create an API key, and print only the key. It cannot be shown again.

    \b
    Examples:
      seatrial keys create --role developer --name ci
      seatrial keys create --role developer --scope agents:read --name dashboard
    """
    named = ",".join(scopes + more_scopes).replace(",", " ").split()
    wanted = {"role": role, "name": name} | ({"scopes": named} if scopes or more_scopes else {})
    with as_operator(config) as operator:
        click.echo(api_keys.create_key(operator, wanted).key)


@keys.command("list")
@server_config_option
def list_keys(config: Path | None) -> None:
    """List each key's id, name, role, scopes and state. The keys themselves are not stored.

    \b
    Example:
      seatrial keys list
    """
    with as_operator(config) as operator:
        rows = [
            (key.id, key.name, key.role, " ".join(key.scopes), "revoked" if key.revoked_at else "active")
            for key in api_keys.list_keys(operator, Window(_MOST_LISTED)).data
        ]
    with printed_page() as page:
        page.table(Table("", ("Id", "Name", "Role", "Scopes", "State"), rows, text_columns=5))


@keys.command()
@server_config_option
@click.argument("key_id", metavar="ID")
def revoke(config: Path | None, key_id: str) -> None:
    """Revoke a key. It stops working at once.

    ID is the id that `seatrial keys list` shows.

    \b
    Example:
      seatrial keys revoke ID
    """
    with as_operator(config) as operator:
        api_keys.revoke_key(operator, key_id)
    click.echo(f"{key_id} is revoked.")
