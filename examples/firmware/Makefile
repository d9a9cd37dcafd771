# Builds the firmware, and runs it under QEMU. `make firmware-demo` at the top installs all it needs.
NNKILN ?= ../../build/release/nnkiln
NNKILN_MODELS ?= ../../build/models
TFLITE_VENV ?= ../../build/tflite-venv
OUT ?= ../../build/firmware-demo

SPEECH = $(NNKILN_MODELS)/tflm-micro-speech
FLAGS = -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -O2 -Wall -Wextra -ffunction-sections -fdata-sections

.PHONY: run
run: $(OUT)/firmware.elf
	@arm-none-eabi-size $<
	qemu-system-arm -M mps2-an386 -display none -serial stdio -no-reboot -kernel $<

$(OUT)/firmware.elf: $(OUT)/speech.h $(OUT)/clips.c $(wildcard *.c *.h *.ld)
	arm-none-eabi-gcc $(FLAGS) -I. -I$(OUT) *.c $(OUT)/*.c -nostartfiles -T board.ld -Wl,--gc-sections -o $@

$(OUT)/speech.h: $(SPEECH)/micro_speech_quantized.tflite $(wildcard $(NNKILN))
	$(NNKILN) compile $< -o $(OUT) --name speech --target cortex-m4 --io arena --section .weights

$(OUT)/clips.c: write_clips.py | $(OUT)/speech.h
	$(TFLITE_VENV)/bin/python $< $(SPEECH) $@
