"""The `advisor-operator` command."""

import logging
import signal

import click
from pydantic import ValidationError

from advisor_operator.crd import definition_yaml
from advisor_operator.manifest import read_route
from advisor_operator.render import render
from advisor_operator.route import Refused, parse_route


@click.group()
@click.version_option(package_name="advisor-gate")
def main() -> None:
    """Run advisor-gate on Kubernetes."""


@main.command()
def crd() -> None:
    """Print the AdvisorRoute CustomResourceDefinition."""
    click.echo(definition_yaml(), nl=False)


@main.command("render")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--name", help="Which AdvisorRoute, if the file holds several.")
def render_file(file: str, name: str | None) -> None:
    """Check the AdvisorRoute in FILE and print its TOML. No cluster is needed."""
    try:
        with click.open_file(file, "rb") as stream:
            resource = read_route(stream, name)
        click.echo(render(parse_route(resource, unknown_fields="forbid")).encode(), nl=False)
    except Refused as error:
        raise click.ClickException(f"{file}: {error}") from None


@main.command()
@click.option("--name", required=True, help="The name of the Service, Lease and webhook configurations.")
@click.option("--namespace", required=True, help="The operator's own namespace.")
@click.option("--watch-namespace", multiple=True, help="Serve only this namespace. Repeatable.")
@click.option(
    "--external-certificate", is_flag=True, help="Leave the Secret NAME-tls and caBundle to cert-manager."
)
@click.option("--sidecar", required=True, metavar="JSON", help="The chart's sidecar values, with the image.")
def run(
    name: str, namespace: str, watch_namespace: tuple[str, ...], external_certificate: bool, sidecar: str
) -> None:
    """Run the operator in its pod. The chart sets these options."""
    # The offline commands start faster without these.
    import kopf
    import uvloop
    from kubernetes.aio.config import ConfigException

    from advisor_operator import app
    from advisor_operator.options import SidecarSettings

    try:
        settings = SidecarSettings.model_validate_json(sidecar)
    except ValidationError as error:
        raise click.BadParameter(str(error), param_hint="--sidecar") from None
    # Until kopf takes over. A container's first process would otherwise ignore SIGTERM.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    kopf.configure(log_format=kopf.LogFormat.JSON)
    # kopf would log a line for every event of every watched object.
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    try:
        uvloop.run(app.run(app.Install(name, namespace, watch_namespace, external_certificate, settings)))
    except ConfigException as error:
        raise click.ClickException(
            f"the operator runs inside a cluster; install the chart ({error})"
        ) from None
