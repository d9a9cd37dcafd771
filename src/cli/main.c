#include "cli/cli.h"

#include <signal.h>
#include <string.h>

typedef struct Command {
    const char *name, *usage, *summary;
    void (*run)(Arguments *arguments);
} Command;

static const Command commands[] = {
    {"compile", "MODEL... -o DIR | MODEL -o FILE.nnk", "write standalone C, or a module for the VM",
     command_compile},
    {"run", "MODEL [[NAME=]FILE]... [-o DIR]",
     "run on images, WAV files, or .npy, .npz or .pb tensors", command_run},
    {"bench", "MODEL [[NAME=]FILE]... [--profile]", "measure latency and memory", command_bench},
    {"verify", "MODEL [[NAME=]FILE]...",
     "compare an engine or target with the unoptimised graph, layer by layer", command_verify},
    {"inspect", "MODEL [--graph] [--bytecode] [--html FILE]",
     "show the inputs, the outputs and what the compiler made", command_inspect},
    {"quantize", "MODEL --data PATH -o SCHEME.json",
     "calibrate on samples, and write a quantisation scheme for --quant", command_quantize},
    {"simulate", "MODEL --accelerator NAME|FILE [[NAME=]FILE]...",
     "tile for an accelerator with scratchpads, and estimate time, traffic and energy",
     command_simulate},
    {"runtime", "[MODEL]... --target TARGET -o DIR",
     "write a VM that runs modules on a microcontroller, as standalone C", command_runtime},
    {"devices", "[--json]", "list the OpenCL devices", command_devices},
};

typedef struct Invocation {
    Arguments arguments;
    int count;
    char **values;
} Invocation;

static void print_overview(void) {
    printf("usage: nnkiln COMMAND MODEL [OPTION]...\n\nMODEL is an ONNX or TFLite model, or a .nnk "
           "module.\n\n");
    for (int i = 0; i < NK_COUNT(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    printf("\n'nnkiln COMMAND --help' lists a command's options.\n");
}

static void run_command(Arguments *arguments, const Command *command, int count, char **values) {
    arguments->command = command->name;
    parse_arguments(arguments, count, values);
    if (arguments->help) {
        printf("usage: nnkiln %s %s\n\n%s\n\n", command->name, command->usage, command->summary);
        print_options(command->name);
        return;
    }
    if (!arguments->files.count && !arguments->kernels && command->run != command_devices)
        fail_usage(arguments, "name a model");
    command->run(arguments);
}

static void dispatch(NkContext *context, void *data) {
    Invocation *invocation = data;
    const char *word = invocation->count > 1 ? invocation->values[1] : "";
    const Command *command = commands;
    invocation->arguments.context = context;
    while (command < commands + NK_COUNT(commands) && strcmp(command->name, word) != 0) command++;
    if (command < commands + NK_COUNT(commands))
        run_command(&invocation->arguments, command, invocation->count - 1, invocation->values + 1);
    else if (!strcmp(word, "--version"))
        printf("nnkiln " NNKILN_VERSION "\n");
    else if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help"))
        print_overview();
    else
        fail_usage(&invocation->arguments, *word ? "unknown command '%s'" : "name a command%s",
                   word);
    if (fflush(stdout) || ferror(stdout)) nk_fail_system(context, "write", "standard output");
}

int main(int count, char **values) {
    Invocation invocation = {.count = count, .values = values};
    nnkiln_error error;
    signal(SIGXFSZ, SIG_IGN); // so that a file-size limit is an error like a full disk
    if (nk_try_once(dispatch, &invocation, &error) == NNKILN_OK) return 0;
    const char *command = invocation.arguments.command;
    fprintf(stderr, "nnkiln: %s\n", error.message);
    if (invocation.arguments.bad_usage)
        fprintf(stderr, "Try 'nnkiln %s%s--help'.\n", command ? command : "", command ? " " : "");
    return error.status == NNKILN_BAD_OPTION ? 2 : 1;
}
