"""A library's own evaluation, offline, with a judge at a URL: LIBRARY URL OUT."""

import json
import sys
import uuid
from pathlib import Path

from judgeforge import Judge

ANSWERS = ["4", "1", "no score"]


def langchain(judge):
    from langchain_core.language_models import FakeListChatModel
    from langsmith import Client, evaluate, schemas

    from judgeforge.integrations.langchain import JudgeEvaluator

    evaluator, model = JudgeEvaluator(judge, "overall"), FakeListChatModel(responses=ANSWERS)
    examples = [
        schemas.Example(
            id=uuid.uuid4(),
            dataset_id=uuid.UUID(int=0),
            inputs={"q": "Ask."},
            outputs={"a": "Gold."},
        )
        for _ in ANSWERS
    ]
    client = Client(api_url=sys.argv[2], api_key="none", auto_batch_tracing=False, info={})
    results = evaluate(
        lambda inputs: {"reply": model.invoke(inputs["q"])},
        data=examples,
        evaluators=[evaluator],
        client=client,
        upload_results=False,
    )
    scores = [row["evaluation_results"]["results"][0].score for row in results]
    return [scores, evaluator.evaluate_strings(prediction="3", input="Ask.", reference="Gold.")]


def deepeval(judge):
    from deepeval import evaluate
    from deepeval.test_case import LLMTestCase

    from judgeforge.integrations.deepeval import JudgeMetric

    cases = [LLMTestCase(input="Ask.", actual_output=a, expected_output="Gold.") for a in ANSWERS]
    results = evaluate(cases, [JudgeMetric(judge, "overall")]).test_results
    return {r.actual_output: [r.metrics_data[0].score, r.success] for r in results}


def lighteval(judge):
    import types

    from lighteval.logging.evaluation_tracker import EvaluationTracker
    from lighteval.models.dummy.dummy_model import DummyModel, DummyModelConfig
    from lighteval.models.model_output import ModelResponse
    from lighteval.pipeline import ParallelismManager, Pipeline, PipelineParameters
    from lighteval.tasks.lighteval_task import LightevalTaskConfig
    from lighteval.tasks.requests import Doc

    from judgeforge.integrations.lighteval import judge_metric

    class Policy(DummyModel):
        def greedy_until(self, docs):
            return [ModelResponse(text=[doc.specific["say"]]) for doc in docs]

    def prompt(line, task_name):
        return Doc(
            task_name=task_name, query="Ask.", choices=["Gold."], gold_index=0, specific=line
        )

    Path("rows").mkdir()
    Path("rows/test.jsonl").write_text("\n".join(json.dumps({"say": a}) for a in ANSWERS))
    tasks = types.ModuleType("tasks")
    tasks.TASKS_TABLE = [
        LightevalTaskConfig(
            name="own",
            prompt_function=prompt,
            hf_repo="rows",
            hf_subset="default",
            evaluation_splits=["test"],
            metrics=[judge_metric(judge, "overall")],
        )
    ]
    pipeline = Pipeline(
        "own|0",
        PipelineParameters(ParallelismManager.NONE, custom_tasks_directory=tasks),
        EvaluationTracker("results"),
        model=Policy(DummyModelConfig(cache_dir="cache")),
    )
    pipeline.evaluate()
    pipeline.show_results()
    pipeline.save_and_push_results()
    return pipeline.get_results()["results"]["all"]


found = globals()[sys.argv[1]](Judge.load(sys.argv[2]))
Path(sys.argv[3]).write_text(json.dumps(found))
