# Builds the page, and serves it to this machine. `make web-demo` at the top installs all it needs.
NNKILN ?= ../../build/release/nnkiln
OUT ?= ../../build/web-demo
PORT ?= 8000

.PHONY: serve site
serve: site
	python3 -m http.server --bind 127.0.0.1 --directory $(OUT)/site $(PORT)

site: $(OUT)/site/digits.wasm
	cp index.html page.js $(OUT)/site

$(OUT)/site/digits.wasm: classify.c $(OUT)/digits.h
	mkdir -p $(@D)
	clang-19 --target=wasm32-wasi -msimd128 -O2 -Wall -Wextra -I$(OUT) $< $(OUT)/*.c \
	    -nostartfiles -Wl,--no-entry,--strip-all -o $@

$(OUT)/digits.h: ../digits/digits.onnx $(wildcard $(NNKILN))
	$(NNKILN) compile $< -o $(OUT) --dim batch=1 --target wasm32
