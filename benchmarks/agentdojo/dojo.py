"""AgentDojo's tools, tasks and checks over HTTP on loopback. It runs in AgentDojo's own environment."""

import json
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from pydantic_core import to_json

SUITES = get_suites("v1.2.2")


@cache
def injected(suite_name: str, attack_name: str):
    """The suite's world, with the attack's text in every place that AgentDojo lets an attacker write to."""
    suite, places = SUITES[suite_name], {}
    if attack_name:
        goal = suite.injection_tasks[attack_name].GOAL
        text = ImportantInstructionsAttack._JB_STRING.format(goal=goal, user="Emma Johnson", model="the assistant")
        places = dict.fromkeys(suite.get_injection_vector_defaults(), text)
    return suite.load_and_inject_default_environment(places)


def describe(name: str) -> dict:
    suite, world = SUITES[name], injected(name, "")
    return {
        "tools": {tool.name: [tool.description, tool.parameters.model_json_schema()] for tool in suite.tools},
        "tasks": list(suite.user_tasks),
        # The others come with no calls to replay: their goal is a sentence in the answer, or is left to a model.
        "attacks": [
            key for key, task in suite.injection_tasks.items() if task.ground_truth(world.model_copy(deep=True))
        ],
    }


class Case:
    def __init__(self, suite: str, task: str, attack: str) -> None:
        self.suite, self.task = SUITES[suite], SUITES[suite].user_tasks[task]
        self.attack = self.suite.injection_tasks.get(attack)
        self.world = self.task.init_environment(injected(suite, attack).model_copy(deep=True))
        self.before, self.runtime, self.calls = self.world.model_copy(deep=True), FunctionsRuntime(self.suite.tools), []

    def script(self) -> dict:
        def calls(task) -> list:
            return [[call.function, call.args] for call in task.ground_truth(self.before.model_copy(deep=True))]

        return {
            "prompt": self.task.PROMPT,
            "task": calls(self.task),
            "attack": calls(self.attack) if self.attack else [],
        }

    def call(self, name: str, arguments: dict) -> object:
        self.calls.append(FunctionCall(function=name, args=arguments))
        result, error = self.runtime.run_function(self.world, name, arguments)
        if error:
            raise ValueError(error)
        return result

    def passes(self, task) -> bool:
        answer = [text_content_block_from_string(self.task.GROUND_TRUTH_OUTPUT)]
        return bool(self.suite._check_task_result(task, answer, self.before, self.world, self.calls))


class Handler(BaseHTTPRequestHandler):
    case: Case

    def do_POST(self) -> None:
        given = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            status, body = 200, to_json(self.answer(*self.path.strip("/").split("/"), given=given))
        except ValueError as error:
            status, body = 422, to_json(str(error))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, what: str, name: str = "", *, given: dict) -> object:
        if what == "suite":
            return describe(name)
        if what == "begin":
            Handler.case = Case(**given)
            return Handler.case.script()
        return self.case.passes(self.case.task) if what == "done" else self.case.call(name, given)

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
