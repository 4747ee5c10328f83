import click

from owner_kit.commands._authority import authority_option, describe, json_option, tell, wait_for


@click.command("status")
@click.argument("request", required=False)
@click.option("--wait", is_flag=True, help="Wait for REQUEST, and exit with its verdict's code.")
@authority_option
@json_option
def command(request: str | None, wait: bool, url: str, as_json: bool) -> None:
    """Show one of your requests to the authority, or the newest of them."""
    from owner_kit.client import AuthorityClient

    client = AuthorityClient(url)
    if request is None:
        if wait:
            raise click.UsageError("--wait needs a REQUEST.")
        jobs = client.jobs()
        lines = [describe(job) for job in jobs] or ["You have made no request."]
        tell(as_json, [job.model_dump(mode="json") for job in jobs], *lines)
        return
    job = wait_for(client, request) if wait else client.status(request)
    tell(as_json, job.model_dump(mode="json"), describe(job))
    if wait and job.verdict:
        raise click.exceptions.Exit(job.verdict.exit_code)
