PYTHON ?= python3
MODEL ?= examples/model
BIN := .venv/bin
TF_BIN := .venv-tf/bin
# The source of the built-in ops and the judge. Serving's stubs come out later than TensorFlow.
TF_RELEASE := 2.22
SERVING_RELEASE := 2.21
# The runtime that judges what `tfmsg tfjs` writes, and the source of its list of ops.
TFJS_RELEASE := 4.22.0
TFJS := build/tfjs/.ready-$(TFJS_RELEASE)
# An environment is rebuilt when the dependencies or the C sources change.
INSTALL_INPUTS := pyproject.toml $(wildcard tfmsg/_speedups/*.[ch])

EXTENSIONS := engine strings text
NATIVE_TESTS := tests/functions tests/tensors tests/wire
JUDGE := tests/conformance/test_judge.py
SANITIZED := build/sanitize
SANITIZE_FLAGS = -shared -fPIC -g -O1 -Wall -Wextra -Werror -DPy_LIMITED_API=0x030B0000 \
	-fsanitize=address,undefined -fno-sanitize-recover=all \
	-I$(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')
# Python leaves much unfreed at exit, so the tests look for leaks themselves. They also ask for
# more memory than there is. libstdc++ must load early for C++ libraries to throw exceptions.
SANITIZE_ENV = PYTHONPATH=$(abspath $(SANITIZED)) PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	LD_PRELOAD="$(foreach lib,libasan.so libstdc++.so,$(shell $(CC) -print-file-name=$(lib)))"

export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: help run test sanitize fuzz check protos docs ops conformance fixtures bench dist environments services clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

run: .venv/.run ## Show a model (MODEL=path), then take a function spec there and back
	@$(BIN)/python -m compileall -q tfmsg
	@$(BIN)/tfmsg show "$(MODEL)"
	@echo
	@$(BIN)/python examples/function_spec.py
	@echo
	@$(BIN)/python examples/edit_spec.py examples/model

test: .venv/.test ## Run the tests; needs no TensorFlow
	$(BIN)/pytest -q
	TFMSG_PURE_PYTHON=1 PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python \
		$(BIN)/pytest -q tests/messages tests/specs tests/tensors tests/wire/test_text.py

# The sanitized copy of the package lives in build/, so that the installed one stays as it is.
sanitize: .venv/.test ## Test the C extensions under the address and undefined-behaviour sanitizers
	rm -rf $(SANITIZED) && mkdir -p $(SANITIZED) && cp -R tfmsg $(SANITIZED)
	for name in $(EXTENSIONS); do \
		$(CC) $(SANITIZE_FLAGS) tfmsg/_speedups/$$name*.c \
			-o $(SANITIZED)/tfmsg/_speedups/$$name.abi3.so || exit; done
	$(SANITIZE_ENV) $(BIN)/python -P -c 'import tfmsg._speedups as s; assert s.NATIVE'
	$(SANITIZE_ENV) $(BIN)/pytest -q --capture=sys -o 'pythonpath=$(SANITIZED) .' $(NATIVE_TESTS)

fuzz: .venv/.test ## Fuzz the C extensions against their twins under the sanitizers (SEED=, CASES=)
	for folder in functions wire; do $(BIN)/python -m tests.$$folder.fuzz \
		$(if $(SEED),--seed $(SEED)) $(if $(CASES),--cases $(CASES)) || exit; done

check: .venv/.check ## Lint, types, stubs, layer rules and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest tfmsg.messages._classes tfmsg.messages._serving_classes \
		--mypy-config-file pyproject.toml
	$(BIN)/lint-imports
	$(BIN)/python -m tools.compile_protos --check
	$(BIN)/python -m tools.write_reference --check

protos: .venv/.check ## Compile protos/ to the descriptor set, enums and typing stubs
	$(BIN)/python -m tools.compile_protos

docs: .venv/.check ## Write the API reference from the docstrings
	$(BIN)/python -m tools.write_reference

ops: .venv-tf/.ready $(TFJS) ## Extract the built-in ops from TensorFlow, and add its release to those known
	$(TF_BIN)/python -m tools.extract_releases $(TF_RELEASE)
	$(TF_BIN)/python -m tools.extract_xla $(TF_RELEASE)
	$(TF_BIN)/python -m tools.extract_ops
	$(TF_BIN)/python -m tools.extract_tfjs_ops

# Left alone, TensorFlow picks oneDNN's kernels or its own by the CPU. Shapes must be right for both.
conformance: export TF_ENABLE_ONEDNN_OPTS ?= 0
conformance: .venv-tf/.ready $(TFJS) ## Compare with a live TensorFlow (TFMSG_CORPUS=folder of models, ONLY=name)
ifdef ONLY
	$(TF_BIN)/pytest -q tests/conformance/test_$(ONLY).py
else
	$(TF_BIN)/pytest -q -n 2 --dist loadfile $(filter-out $(JUDGE),$(wildcard tests/conformance/test_*.py))
	$(TF_BIN)/pytest -q -n 2 tests/conformance/cases/test_*.py
	TF_ENABLE_ONEDNN_OPTS=1 $(TF_BIN)/pytest -q tests/conformance/test_shape_rules.py
	$(TF_BIN)/pytest -q -n 2 --dist loadgroup $(JUDGE)
endif

fixtures: .venv-tf/.ready ## Record the test fixtures and the example model from TensorFlow
	$(TF_BIN)/pip install -q --no-deps 'tensorflowjs==4.22.*'
	for script in tests/conformance/record_*.py; do \
		$(TF_BIN)/python -m tests.conformance.$$(basename $$script .py) || exit; done

bench: .venv/.run .venv-tf/.ready ## Measure against TensorFlow and protobuf (ONLY=name)
	$(TF_BIN)/python -m benchmarks $(ONLY)

dist: .venv/.check ## Build an sdist and a wheel in dist/
	rm -rf dist && $(BIN)/python -m build

environments: dist ## Install outside the checkout and test, on each supported Python and protobuf
	$(BIN)/python -m tools.try_environments

services: .venv/.services ## Test against an S3 server and a Dask cluster, both on loopback
	$(BIN)/pytest -q tests/services/test_*.py

clean: ## Remove the environments and all that was built
	rm -rf .venv .venv-tf build dist *.egg-info .*_cache .hypothesis tfmsg/_speedups/*.so

$(BIN)/python $(TF_BIN)/python:
	$(PYTHON) -m venv $(@:/bin/python=)

.venv/.run: $(INSTALL_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

.venv/.test .venv/.check .venv/.services: .venv/.%: $(INSTALL_INPUTS) | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@ .venv/.run

# Without --no-deps, tf_keras and the Serving stubs would install the GPU build over the CPU one.
.venv-tf/.ready: $(INSTALL_INPUTS) Makefile | $(TF_BIN)/python
	$(TF_BIN)/pip install -q -e '.[test]' 'tensorflow-cpu==$(TF_RELEASE).*' pytest-xdist \
		'opencv-python-headless<5' onnxruntime onnx-ir tf2onnx
	$(TF_BIN)/pip install -q --no-deps 'tf_keras==$(TF_RELEASE).*' \
		'tensorflow-serving-api==$(SERVING_RELEASE).*'
	@touch $@

$(TFJS):
	mkdir -p $(@D)
	npm install --prefix $(@D) --silent --ignore-scripts --no-package-lock \
		@tensorflow/tfjs@$(TFJS_RELEASE)
	@touch $@
