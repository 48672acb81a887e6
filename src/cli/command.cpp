// The command line's grammar and help.
#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <functional>

#include "base/format.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cli {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "kernfold " KERNFOLD_VERSION);
    app_.footer(
        "Exit status: 0 on success, 1 if the work failed or a check found a problem, 2 if the\n"
        "command line is wrong. Each subcommand has its own --help, and --json for scripts.");
    add_cache();
    add_diagnosis();
  }

  int run(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw UsageError(text("{}. Add --help to see the usage.", error.what()));
    }
    if (action_) return action_();
    std::fputs(app_.help().c_str(), stderr);
    return misuse;
  }

 private:
  CLI::App& add(CLI::App& parent, const char* name, const char* summary,
                const std::function<int()>& action) {
    CLI::App& command = *parent.require_subcommand(0, 1)->add_subcommand(name, summary);
    command.footer("");
    command.add_flag("--json", json_, "Print one JSON object");
    command.callback([this, action] { action_ = action; });
    return command;
  }

  /// An empty value is refused, since it usually comes from an unset shell variable.
  static CLI::Option* add_text(CLI::App& command, const char* name, std::string& value,
                               const char* type, const char* help) {
    return command.add_option(name, value, help)->type_name(type)->check([](const auto& given) {
      return given.empty() ? "the value is empty" : "";
    });
  }

  static CLI::Option* add_architectures(CLI::App& command, std::vector<std::string>& lists,
                                        const char* help) {
    return command.add_option("--arch", lists, help)->type_name("ARCH")->allow_extra_args(false);
  }

  void add_cache() {
    CLI::App& cache =
        *app_.add_subcommand("cache", "Inspect or clean the cache of compiled kernels");
    cache.footer(
        "The cache is in KERNFOLD_CACHE_DIR, else in $XDG_CACHE_HOME/kernfold or\n"
        "~/.cache/kernfold.");
    const char* const only = "Only these, such as sm_80, \"7.0;8.0\" or cpu";

    add(cache, "info", "Show the folders, their size and the limits",
        [this] { return cache_info(json_); });

    CLI::App& list = add(cache, "list", "List the entries, least recently used first",
                         [this] { return cache_list(architectures_, json_); });
    add_architectures(list, architectures_, only);

    CLI::App& show =
        add(cache, "show", "Show one entry", [this] { return cache_show(key_, source_, json_); });
    show.add_option("KEY", key_, "A key from `cache list`, or enough of its start")->required();
    show.add_flag("--source", source_, "Print the source that was compiled");

    add(cache, "verify", "Check every entry's checksum and permissions",
        [this] { return cache_verify(json_); });

    CLI::App& clean = add(cache, "clean", "Remove entries; safe while jobs are running",
                          [this] { return cache_clean(clean_, json_); });
    add_architectures(clean, clean_.architectures, only);
    add_text(clean, "--older-than", clean_.older_than, "AGE",
             "Only those unused for this long, such as 12h or 30d");
    add_text(clean, "--max-size", clean_.max_size, "SIZE",
             "Least recently used first, until the cache fits, such as 500MB");
    clean.add_flag("--dry-run", clean_.dry_run, "List what would go, and remove nothing");
    clean.footer(
        "An entry goes if it meets every option given, so with none they all go.\n"
        "Other files, and the read-only folders, are never touched.");
  }

  void add_diagnosis() {
    CLI::App& list =
        add(app_, "archs", "List GPU architectures and the NVRTC here that serves each",
            [this] { return archs(driver_, json_); });
    add_text(list, "--driver", driver_, "VERSION",
             "Under this driver, such as 12.4 or 550, instead of this machine's");
  }

  CLI::App app_{"kernfold compiles formulas to GPU and CPU kernels, and caches them.", "kernfold"};
  std::function<int()> action_;

  bool json_ = false;
  bool source_ = false;
  std::string key_;
  std::string driver_;
  std::vector<std::string> architectures_;
  CleanOptions clean_;
};

int run_and_report(int argc, const char* const* argv) {
  try {
    return CommandLine().run(argc, argv);
  } catch (const UsageError& error) {
    print_error(error.what());
    return misuse;
  } catch (const FormulaError& error) {
    print_error(error.what());
    return misuse;
  } catch (const std::exception& error) {
    print_error(error.what());
    return failure;
  }
}

}  // namespace
}  // namespace kernfold::cli

namespace kernfold::detail {

int run_command(int argc, const char* const* argv) {
  const int status = cli::run_and_report(argc, argv);
  if (std::fflush(stdout) == 0) return status;
  cli::print_error("the output could not be written");
  return cli::failure;
}

}  // namespace kernfold::detail
