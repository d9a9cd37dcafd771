# Writes nnkiln.1 from what COMMAND prints as help, so that the two cannot differ.
function(output_of result)
  execute_process(COMMAND ${COMMAND} ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE "\\" "\\e" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

output_of(overview --help)
set(page ".TH NNKILN 1\n.nh\n.ad l\n.SH NAME\nnnkiln \\- compile neural networks to C, or run them
.SH SYNOPSIS\n.B nnkiln\nCOMMAND MODEL [OPTION]...
.SH DESCRIPTION\nMODEL is an ONNX or TFLite model, or a .nnk module.\n.SH COMMANDS\n")
string(REGEX MATCHALL "\n  [a-z]+" commands "${overview}")
foreach(command IN LISTS commands)
  string(STRIP "${command}" command)
  output_of(help ${command} --help)
  string(REGEX REPLACE "^usage: ([^\n]*)\n\n([^\n]*)\n" ".SS ${command}\n\\\\fB\\1\\\\fR\n.PP\n\\2" help "${help}")
  string(REGEX REPLACE "\n  --([a-z-]+) ([^ \n]*)[ \n]+" "\n.TP\n\\\\fB--\\1\\\\fR \\2\n\\\\&" help "${help}")
  string(REPLACE "-" "\\-" help "${help}")
  string(APPEND page "${help}")
endforeach()
file(WRITE nnkiln.1 "${page}.SH EXIT STATUS
0 for success, 1 for a bad model or input or a failed check, and 2 for bad usage.\n")
