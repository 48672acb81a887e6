// kernfold exec: runs a program with the stand-ins for pykeops first on Python's path.
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/format.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"

namespace kernfold::cli {

int exec(std::vector<std::string> command, const char* drop_in_folder) {
  if (command.empty()) {
    throw UsageError("exec needs -- and then a program, as in: kernfold exec -- python train.py");
  }
  if (drop_in_folder == nullptr) {
    print_error("exec belongs to the Python package: run `python -m kernfold exec` instead");
    return failure;
  }
  std::string path = drop_in_folder;
  // An empty entry would stand for the working directory.
  if (const char* before = std::getenv("PYTHONPATH"); before != nullptr && *before != '\0') {
    path += text(":{}", before);
  }
  setenv("PYTHONPATH", path.c_str(), 1);

  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(argv[0], argv.data());
  const int error = errno;
  print_error(text("cannot run {}: {}", command[0], std::generic_category().message(error)));
  return error == ENOENT ? 127 : 126;  // as a shell reports them
}

}  // namespace kernfold::cli
