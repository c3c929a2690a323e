"""Time lm-evaluation-harness at each batch size, once the model is loaded: harness.py JOB RESULT."""

import json
import sys
import time
from pathlib import Path

import torch
from lm_eval.api.instance import Instance
from lm_eval.models.huggingface import HFLM

job = json.loads(Path(sys.argv[1]).read_bytes())
device, dtype = ("cuda", "bfloat16") if torch.cuda.is_available() else ("cpu", "float32")
# As a multiple-choice task asks. The harness runs one pass for all of a question's single-token options.
requests = [
    Instance("loglikelihood", {}, (prompt, label), number)
    for prompt, labels in zip(job["prompts"], job["labels"], strict=True)
    for number, label in enumerate(labels)
]
runs = []
for size in job["batch_sizes"]:
    model = HFLM(job["model"], device=device, dtype=dtype, batch_size=size, add_bos_token=False)
    model.loglikelihood([Instance("loglikelihood", {}, ("Hello. " * 100 + "Well?", " A"), 0)])
    start = time.perf_counter()
    found = iter(model.loglikelihood(requests))
    seconds = time.perf_counter() - start
    logprobs = [[next(found)[0] for _ in labels] for labels in job["labels"]]
    runs.append({"batch_size": size, "seconds": seconds, "logprobs": logprobs})
Path(sys.argv[2]).write_text(json.dumps(runs))
