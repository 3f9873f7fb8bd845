"""Upload a dataset, or a competition's public part, to the Hugging Face Hub. A repeated run resumes."""

import argparse
from dataclasses import asdict

from foxing.cli.terminal import format_columns, print_result, show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DIR", help="a dataset, or a competition's DIR/public")
    parser.add_argument("repo", metavar="REPO", help="its name on the Hub, as owner/name")
    parser.add_argument(
        "--public", action="store_true", help="make it public once the upload is complete (default: private)"
    )
    parser.add_argument(
        "--licence", "--license", metavar="ID", help="the Hub's identifier of the licence, such as cc-by-4.0"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a card whose edits on the Hub cannot be merged"
    )
    parser.add_argument("--dry-run", action="store_true", help="validate and list the files, and upload nothing")


def run_command(options: argparse.Namespace) -> int:
    from foxing.hub.publish import publish

    with show_progress("uploading") as progress:
        forwarded_options = {name: getattr(options, name) for name in ("public", "licence", "dry_run", "overwrite")}
        release = publish(options.dataset, options.repo, progress=progress, **forwarded_options)
    text = (
        f"{release.url}: {len(release.files)} files, {sum(release.files.values()) / 1e6:.1f} MB, "
        f"{'public' if release.public else 'private'}, {release.licence or 'with no licence'}"
    )
    if options.dry_run:
        file_table = format_columns([[name, f"{size:,}"] for name, size in release.files.items()], right_from=1)
        text = f"{file_table}\nnothing was sent; it would be {text}"
    print_result(options, asdict(release), text)
    return 0
