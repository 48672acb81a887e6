#include "cli/command.hpp"

int main(int argc, char** argv) { return kernfold::detail::run_command(argc, argv); }
