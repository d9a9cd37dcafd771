# A thin front for CMake. On Debian, each target installs what it needs.
NNKILN_MODELS ?= $(CURDIR)/build/models
NNKILN_EXPORTED ?= $(CURDIR)/build/exported
TFLITE_VENV ?= $(CURDIR)/build/tflite-venv
export NNKILN_MODELS NNKILN_EXPORTED TFLITE_VENV

VENV ?= $(CURDIR)/build/venv
EXPORT_VENV ?= $(CURDIR)/build/export-venv
PYTHON = $(VENV)/bin/python
INSTALL = scripts/install_packages.sh
CONFIGURE = cmake -S . -G Ninja --log-level=WARNING
WITH_TESTS = -DNNKILN_TESTS=ON -DNNKILN_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
C_FILES = $(shell find include src python tests bench examples -name '*.[ch]' -o -name '*.cl')
ON_X86 = $(filter x86_64,$(shell uname -m))
CROSS_BUILDS = armv7 rv64gcv wasm32 $(if $(ON_X86),aarch64 windows)
CROSS_PACKAGES = gcc-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-riscv64-linux-gnu libc6-dev-riscv64-cross \
    $(if $(ON_X86),gcc-aarch64-linux-gnu libc6-dev-arm64-cross gcc-mingw-w64-x86-64-win32 wine wine64, \
    gcc-x86-64-linux-gnu libc6-dev-amd64-cross)
BOARD_PACKAGES = gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
OPENCL_PACKAGES = ocl-icd-opencl-dev pocl-opencl-icd oclgrind
WASM_PACKAGES = clang-19 lld-19 llvm-19 wasi-libc libclang-rt-19-dev-wasm32
measure = PYTHONPATH=build/release/python $(PYTHON)
pytest = NNKILN_BUILD=$(CURDIR)/build/$(1) PYTHONPATH=$(CURDIR)/build/$(1)/python $(PYTHON) -m pytest -q -n auto

.PHONY: all demo firmware-demo web-demo test test-sanitize test-slow lint format bench bench-opencl bench-accelerators bench-stand-in models speech-model exported pretrained operators clean build-tools test-build

all: build-tools
	$(CONFIGURE) -B build/release
	cmake --build build/release --target nnkiln_cli

demo: all
	build/release/nnkiln compile examples/digits/digits.onnx -o build/demo --dim batch=1 --target native
	cd build/demo && $(CC) -O2 -c *.c
	$(CC) -O2 -Ibuild/demo examples/digits/main.c build/demo/*.o -lm -o build/demo/classify
	@build/demo/classify < examples/digits/sample.txt
	@size build/demo/*.o | awk 'NR > 1 { sum[$$6 ~ /weights/] += $$4 } \
	    END { print "code     " sum[0] " bytes, and " sum[1] " of weights" }'

firmware-demo: all speech-model $(TFLITE_VENV)/installed
	@$(INSTALL) $(BOARD_PACKAGES)
	$(MAKE) -C examples/firmware

web-demo: all
	@$(INSTALL) $(WASM_PACKAGES) python3
	$(MAKE) -C examples/web

test: test-build models $(TFLITE_VENV)/installed
	ctest --test-dir build/release --output-on-failure
	$(call pytest,release)

test-sanitize: test-build models $(TFLITE_VENV)/installed
	$(CONFIGURE) -B build/sanitize $(WITH_TESTS) -DNNKILN_SANITIZE=ON
	cmake --build build/sanitize
	ctest --test-dir build/sanitize --output-on-failure
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 $(call pytest,sanitize) -m 'not slow and not toolchain' -n 0

test-slow: test-build exported pretrained $(TFLITE_VENV)/installed
	$(measure) bench/export_int8.py
	$(call pytest,release) -m slow

bench: test-build exported $(TFLITE_VENV)/installed
	$(VENV)/bin/pip install -q --upgrade onnxruntime openvino ai-edge-litert
	$(measure) bench/export_int8.py
	for table in suite others avx2 bf16 int8 mediapipe; do $(measure) bench/compare.py --table $$table || exit; done
	$(measure) bench/startup.py
	$(measure) bench/single_operators.py
	$(measure) bench/targets.py
	$(measure) bench/microcontrollers.py
	$(measure) bench/device_vm.py

bench-opencl: test-build exported
	@$(INSTALL) libclblast1
	$(VENV)/bin/pip install -q 'opencv-python-headless<5'
	$(measure) bench/opencl_layers.py $(if $(CLBLAST_TUNING),--clblast-tuning $(CLBLAST_TUNING))
	$(measure) bench/opencl_models.py

# SCALE-Sim and its many dependencies get an environment of their own.
bench-accelerators: test-build exported
	$(PYTHON) -m venv build/scalesim-venv
	build/scalesim-venv/bin/pip install -q scalesim==3.0.0 'numpy<2.3'
	$(measure) bench/accelerators.py build/scalesim-venv/bin/python

bench-stand-in: test-build
	$(PYTHON) -m venv build/stand-in-venv
	build/stand-in-venv/bin/pip install -q magika rapidocr ml_dtypes
	PYTHONPATH=build/release/python build/stand-in-venv/bin/python bench/stand_in.py

lint: test-build speech-model
	@$(INSTALL) clang-format clang-tidy clang-tidy-19
	@clang-format --dry-run --Werror $(C_FILES)
	PYTHONPATH=build/release/python $(PYTHON) scripts/run_clang_tidy.py
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

format: $(VENV)/installed
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format .

models: $(VENV)/installed
	$(PYTHON) scripts/download_models.py $(NNKILN_MODELS)

speech-model: $(VENV)/installed
	$(PYTHON) scripts/download_models.py $(NNKILN_MODELS) tflm-micro-speech/

exported: models $(EXPORT_VENV)/installed
	$(EXPORT_VENV)/bin/python bench/export_models.py $(NNKILN_MODELS)/photos $(NNKILN_EXPORTED)

pretrained: models $(EXPORT_VENV)/installed
	$(EXPORT_VENV)/bin/python scripts/export_pretrained.py $(NNKILN_MODELS)/silero-vad/test.wav $(NNKILN_EXPORTED)

operators: test-build
	PYTHONPATH=build/release/python:tests:bench $(PYTHON) scripts/write_operator_page.py

clean:
	rm -rf build

build-tools:
	@$(INSTALL) gcc libc6-dev binutils cmake ninja-build pkgconf libcjson-dev libzip-dev libpng-dev libturbojpeg0-dev libexif-dev \
	    libsndfile1-dev

test-build: build-tools $(VENV)/installed
	@$(INSTALL) libcmocka-dev clang g++ qemu-user $(CROSS_PACKAGES) $(BOARD_PACKAGES) \
	    gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc $(WASM_PACKAGES) nodejs chromium chromium-driver \
	    $(OPENCL_PACKAGES) groff-base
	$(CONFIGURE) -B build/release $(WITH_TESTS)
	cmake --build build/release
	for cpu in $(CROSS_BUILDS); do \
	    $(CONFIGURE) -B build/$$cpu --toolchain cmake/$$cpu.cmake -DNNKILN_COMPILER=OFF -DNNKILN_TESTS=ON \
	        -DCMAKE_COMPILE_WARNING_AS_ERROR=ON && cmake --build build/$$cpu || exit; done

$(VENV)/installed: requirements-dev.txt
	@$(INSTALL) python3-dev python3-venv ca-certificates
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install -q -r requirements-dev.txt
	touch $@

$(EXPORT_VENV)/installed:
	python3 -m venv $(EXPORT_VENV)
	$(EXPORT_VENV)/bin/pip install -q torch torchvision timm transformers onnx pillow
	touch $@

# The reference for TFLite. Later releases round differently, and this one needs an older NumPy.
$(TFLITE_VENV)/installed:
	python3 -m venv $(TFLITE_VENV)
	$(TFLITE_VENV)/bin/pip install -q --no-compile '$(if $(ON_X86),tensorflow-cpu,tensorflow)~=2.19.0'
	touch $@
