"""The company's SOP: who is hired, and the order of the steps."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rolecall import SOP, ConfigError, Role, RunContext, Step, tool
from rolecall.scenarios.company.folders import request_in
from rolecall.scenarios.company.job import Job
from rolecall.scenarios.company.prompts import PROMPTS, Language
from rolecall.scenarios.company.roles import QA, Architect, Engineer, ProductManager, ProjectManager, Reviewer
from rolecall.scenarios.company.staff import Coder, Reader, switch_language

_WRITERS: tuple[type[Reader], ...] = (ProductManager, Architect, ProjectManager)
_POSTS: tuple[type[Reader], ...] = (*_WRITERS, Engineer, QA, Reviewer)


class Company(SOP):
    """Its `roles` are the ones to configure. Each request is done by clones of them, in a workspace of its own."""

    def __init__(
        self, folder: Path, repairs: int, language: Language, test_seconds: float, given: list[Role]
    ) -> None:
        if language not in PROMPTS:
            raise ConfigError(f"The company works in {' or '.join(PROMPTS)}, not {language!r}.")
        if repairs < 0 or test_seconds <= 0:
            raise ConfigError("repairs must be 0 or more, and test_seconds more than 0.")
        self._folder = folder
        self._repairs = repairs
        self._language = language
        self._test_seconds = test_seconds
        hired = self._hire(given)
        self._names = {post: role.name for post, role in hired.items()}
        # This job only shows the steps. Making it also refuses an unfit folder before any model call.
        job = Job(request_in(folder, "none"), hired, repairs, PROMPTS[language])
        super().__init__("company", _steps(job, hired), roles=hired.values())

    def _hire(self, given: list[Role]) -> dict[type[Reader], Reader]:
        hired: dict[type[Reader], Reader] = {}
        for role in given:
            post = next((post for post in _POSTS if isinstance(role, post)), None)
            if not isinstance(role, Reader) or post is None or post in hired:
                posts = ", ".join(post.__name__ for post in _POSTS)
                raise ConfigError(f"roles= takes at most one instance of each of {posts}. It got {role!r}.")
            hired[post] = role
        for post in _POSTS:
            role = hired[post] = hired.get(post) or post(folder=self._folder, language=self._language)
            if self._language != "en" and "language" not in role.model_fields_set:
                switch_language(role, self._language)
            if isinstance(role, Coder) and "test_seconds" not in role.model_fields_set:
                role.test_seconds = self._test_seconds
        return {post: hired[post] for post in _POSTS}

    def for_run(self, context: RunContext) -> SOP:
        hired = {
            post: role for post, name in self._names.items() if isinstance(role := self.roles[name], Reader)
        }
        if not context.changed("rolecall:company-tools"):
            from rolecall.scenarios.company.first_release import make_sop

            todays = {post.__name__: role for post, role in hired.items()}
            return make_sop(self._folder, self._repairs, self._language, self._test_seconds, todays)
        # Both are recorded, so a resume gets the same id. A fork from the start gets a new time, and so a new id.
        id = hashlib.sha256(f"{context.random.random()} {context.now()}".encode()).hexdigest()[:12]
        request = request_in(self._folder, id)
        job = Job(request, hired, self._repairs, PROMPTS[self._language])
        writers = {post: job.worker(post) for post in _WRITERS}
        return SOP(self.name, _steps(job, writers))


def _steps(job: Job, roles: dict[type[Reader], Reader]) -> list[Step]:
    def step_keys(method: Callable[..., Any], *needs: str, **given: str) -> dict[str, Any]:
        args = {name: f"${{{source}}}" for name, source in given.items()}
        return {"id": method.__name__, "args": args, "needs": list(needs)}

    def step(method: Callable[..., Any], *needs: str, **given: str) -> Step:
        """`given` names the step whose result each argument is. A resume replays the calls inside the method."""
        return Step(tool=tool(method, idempotent=True), **step_keys(method, *needs, **given))

    def document(id: str, post: type[Reader], after: str) -> Step:
        """The second try is for a model that has gone round in circles."""
        return Step(
            id=id, role=roles[post], prompt=job.say.request.format("${input}"), needs=[after], retries=1
        )

    common = {"request": "input", "before": "open_project"}
    documents = {"requirements": "requirements", "design": "design"}
    return [
        step(job.open_project, request="input"),
        document("requirements", ProductManager, "open_project"),
        document("design", Architect, "requirements"),
        document("tasks", ProjectManager, "design"),
        step(job.write_code, request="input", tasks="tasks"),
        step(job.test_and_repair, progress="write_code", **common),
        step(job.write_readme, "test_and_repair", **documents),
        step(job.review, "write_readme", progress="test_and_repair", **common),
        # A role's turn, so that the report is published with its words and as a typed value.
        Step(
            role=Role(name="Company"),
            action=tool(job.deliver, idempotent=True),
            **step_keys(job.deliver, progress="review", **common, **documents),
        ),
    ]
