"""The `linesim generate` command, which writes drafts of goldens and personas."""

from pathlib import Path
from typing import Annotated

from linesim.cli.options import given, option
from linesim.errors import LinesimError
from linesim.formatting import pluralise

_DEFAULT_MAX_REQUESTS = 20
_TIMEOUT_S = 300
_NEXT = "Runs skip a draft. Check each one, and take its `draft` out."


def generate(
    prompt: Annotated[
        Path | None, option("The agent's prompt, for a model to draft tests from.", "FILE")
    ] = None,
    tools: Annotated[
        Path | None, option("The agent's tools, in OpenAI's form or Anthropic's.", "FILE")
    ] = None,
    llm: Annotated[str | None, option("The model that writes the drafts.", "MODEL")] = None,
    out: Annotated[Path | None, option("Where the model's goldens go (goldens/drafts/).", "FOLDER")] = None,
    max_requests: Annotated[
        int | None, option(f"The most requests to the model ({_DEFAULT_MAX_REQUESTS}).", "N", min=2, max=200)
    ] = None,
    source: Annotated[
        Path | None,
        option("A golden file or folder to derive forms from, with no model.", "GOLDEN", "--from"),
    ] = None,
    grep: Annotated[
        str | None, option("With --from: only the goldens whose name matches.", "PATTERN")
    ] = None,
) -> None:
    """Write drafts: with a model from the agent's prompt, or the harder forms of a golden.

    The forms are interrupted, silent, corrected, repeated and hung-up. No file is replaced.

    Exits with 0 when drafts were written, and 2 when none was or the model failed.
    """
    if source is not None:
        for name in given(prompt=prompt, tools=tools, llm=llm, out=out, max_requests=max_requests):
            raise LinesimError(
                f"--{name.replace('_', '-')} does not go with --from, which uses no model and writes beside the golden."
            )
        _from_goldens(source, grep)
    elif prompt is None:
        raise LinesimError(
            "Give --prompt FILE to have a model draft tests, or --from GOLDEN to derive its forms."
        )
    elif grep is not None:
        raise LinesimError("--grep goes only with --from.")
    else:
        _from_prompt(prompt, tools, llm, out, max_requests or _DEFAULT_MAX_REQUESTS)


def _from_goldens(source: Path, grep: str | None) -> None:
    from linesim.config.project import Project
    from linesim.generation.derivation import derive_forms
    from linesim.reports.text import one_line
    from linesim.scenarios.load import load_goldens, select_goldens

    goldens = select_goldens(load_goldens([source]), grep, [], None)
    count = 0
    for derived in derive_forms(goldens, Project.find([goldens[0].document.path]).folder):
        count += len(derived.forms)
        print(one_line(derived.name))
        if derived.path is not None:
            print(f"  wrote     {', '.join(derived.forms)}: {derived.path}")
        for reason, forms in derived.left_out.items():
            print(f"  left out  {', '.join(forms)}: {one_line(reason)}.")
    if not count:
        raise LinesimError("No form fits, so nothing was written.")
    print(f"\nWrote {pluralise(count, 'draft')}. {_NEXT}")


def _from_prompt(
    prompt: Path, tools: Path | None, llm: str | None, out: Path | None, max_requests: int
) -> None:
    import asyncio
    import json

    from linesim.config.project import Project
    from linesim.generation.coverage import Coverage
    from linesim.generation.drafting import Drafter
    from linesim.generation.files import check_folder, write_new
    from linesim.generation.rules import Prompt
    from linesim.generation.tools import load_tools
    from linesim.llm.registry import DEFAULT_JUDGE_MODEL, open_model

    if llm is None or llm.lower() == "none":
        raise LinesimError(
            "--prompt needs a model, which is sent the prompt and the tools. "
            f"Name one, as in --llm {DEFAULT_JUDGE_MODEL}."
        )
    project = Project.find()
    secrets, folder = project.secrets, out or project.folder / "goldens" / "drafts"
    secrets.register_from(project.document.data)
    model = open_model(secrets.expand(llm), secrets, timeout_s=_TIMEOUT_S)
    declared = {} if tools is None else load_tools(tools, secrets)
    coverage = Coverage(Prompt.load(prompt, secrets), declared)
    check_folder(folder)
    drafter = Drafter(
        model, coverage, project, folder, max_requests, lambda path: print(f"wrote  {path}", flush=True)
    )
    size = len(coverage.prompt.text) + len(json.dumps(list(declared.values())))
    print(
        f"Sending the prompt and {pluralise(len(declared), 'tool')} ({size:,} characters) "
        f"to {secrets.redact(model.name)}, in {max_requests} requests at most.",
        flush=True,
    )

    async def draft() -> None:
        try:
            await drafter.run()
        finally:
            await model.close()

    try:
        asyncio.run(draft())
    finally:  # The drafts that came before a failure are kept, and so they get their table.
        if coverage.drafts or coverage.problems:
            table = secrets.redact(coverage.table())
            print(f"\n{table}")
            if coverage.drafts:
                print(f"wrote  {write_new(folder / 'coverage.txt', table)}")
        if drafter.input_tokens:
            print(
                f"{pluralise(drafter.requests, 'request')} took "
                f"{drafter.input_tokens:,} tokens in and {drafter.output_tokens:,} out."
            )
    if not coverage.drafts:
        raise LinesimError("The model wrote no valid draft. Try a stronger one with --llm.")
    print(f"Wrote {pluralise(len(coverage.drafts), 'draft')}. {_NEXT}")
