"""A real model, for the tests that a developer opts in to."""

import os

import pytest


def real_model():
    if not (url := os.environ.get("STEPCHECK_TEST_MODEL_URL")):
        pytest.skip("set STEPCHECK_TEST_MODEL_URL to an OpenAI-compatible server on 127.0.0.1")
    model = os.environ.get("STEPCHECK_TEST_MODEL", "local")
    return {"model": model, "base_url": url, "timeout": 1500, "concurrency": 1, "params": {"temperature": 0}}
