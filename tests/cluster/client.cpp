// A program that uses kernfold through its public API, for the tests beside it. It performs its
// arguments in order and prints a line for each, then one for each kernel that it loaded.
//
//   cpu=N         formula number N on the CPU: "right" or "WRONG"
//   gpu=D         host arrays, asking for GPU D: the same, or "no result" from the double
//   auto          host arrays, wherever kernfold sees fit
//   device=D      arrays said to be on GPU D, for the double only: "queued"
//   gradients     those for x, for y and for both, on GPU 0
//   budget=B      sets the memory budget, or with 0 undoes that, and prints it
//   stream=N      400 rows against N columns of host arrays, on GPU 0, for the double: "done"
//   threads       16 threads on both back ends at once
//   fork          the rest is done by a child, after which the parent ends
//   busy-fork     forks children that compute, while another thread compiles and computes
//   first-fork    the same, in fresh processes, all through that thread's first call
//   busy-exit=T   returns after T ms, leaving behind a thread that compiles for the GPU
//   start-cuda    starts CUDA as a framework would
//   at-exit       an exit handler makes a GPU call after the driver has shut down
//
// An exception is printed as "error: ...", and the program goes on.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <functional>
#include <kernfold/kernfold.hpp>
#include <latch>
#include <numeric>
#include <thread>

namespace {

using kernfold::Backend;
using kernfold::Reduction;

constexpr int64_t rows = 400;

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

Reduction formula(int number) {
  return {"Exp(-SqDist(x,y)*" + std::to_string(number + 2) + ")", {"x=Vi(1)", "y=Vj(1)"}};
}

std::string compute(const Reduction& reduction, int number, const kernfold::CallOptions& options) {
  std::vector<float> x(rows);
  for (int64_t i = 0; i < rows; ++i) x[i] = static_cast<float>(i) / 256;
  std::vector<float> sums(rows);
  reduction({{x, {rows, 1}}, {x, {rows, 1}}}, {sums, {rows, 1}}, options);
  if (options.backend == Backend::Gpu && std::isnan(sums[0])) return "no result";
  for (int64_t i = 0; i < rows; ++i) {
    double expected = 0;
    for (const double y : x) expected += std::exp(-(x[i] - y) * (x[i] - y) * (number + 2));
    if (!(std::abs(sums[i] - expected) <= 1e-5 * expected)) return "WRONG";
  }
  return "right";
}

std::string on_cpu(int number) {
  return compute(formula(number), number, {.backend = Backend::Cpu});
}

std::string on_gpu(int device) {
  return compute(formula(0), 0, {.backend = Backend::Gpu, .gpu = device});
}

std::string on_device(int index) {
  const auto device = kernfold::Device::cuda(index);
  std::vector<float> x(rows);
  std::vector<float> sums(rows);
  const kernfold::ArrayView view(x.data(), {rows, 1}, device);
  formula(0)({view, view}, {sums.data(), {rows, 1}, device});
  return "queued";
}

std::string gradients() {
  const std::vector<float> x(rows);
  const kernfold::ArrayView view(x, {rows, 1});
  std::vector<float> first(rows);
  std::vector<float> second(rows);
  const kernfold::CallOptions options{.backend = Backend::Gpu};
  for (const std::string name : {"x", "y"}) {
    formula(0).grad(name)({view, view, view}, {first, {rows, 1}}, options);
  }
  formula(0)
      .grad({"x", "y"})
      .call({view, view, view}, {{first, {rows, 1}}, {second, {rows, 1}}}, options);
  return "done";
}

std::string set_budget(size_t bytes) {
  kernfold::set_memory_budget(bytes > 0 ? std::optional(bytes) : std::nullopt);
  return std::to_string(kernfold::memory_budget());
}

std::string stream(int64_t columns) {
  const std::vector<float> x(rows);
  std::vector<float> y(columns);
  std::iota(y.begin(), y.end(), 0.0F);
  std::vector<float> sums(rows);
  double done = 0;
  formula(0)({{x, {rows, 1}}, {y, {columns, 1}}}, {sums, {rows, 1}},
             {.backend = Backend::Gpu, .progress = [&](double share) { done = share; }});
  return done == 1 ? "done" : "WRONG";
}

std::string on_threads() {
  constexpr int count = 16;
  const std::vector<Reduction> shared = {formula(0), formula(1), formula(2)};
  std::atomic<bool> right = true;
  std::latch ready(count);
  std::vector<std::jthread> threads(count);
  for (int k = 0; k < count; ++k) {
    threads[k] = std::jthread([&, k] {
      ready.arrive_and_wait();
      for (int step = k; step < k + 6; ++step) {
        const int number = step % 3;
        if (step % 2 == 0) compute(shared[0], 0, {.backend = Backend::Gpu, .gpu = k % 2});
        if (compute(shared[number], number, {.backend = Backend::Cpu}) != "right") right = false;
        if (on_cpu(3 + number) != "right" || kernfold::loaded_kernels().empty()) right = false;
      }
    });
  }
  threads.clear();
  return right ? "right" : "WRONG";
}

bool succeeded(pid_t child) {
  int status = 1;
  return waitpid(child, &status, 0) == child && status == 0;
}

pid_t in_a_child(const std::function<bool()>& is_right) {
  const pid_t child = fork();
  if (child != 0) return child;
  alarm(60);
  _exit(is_right() ? 0 : 1);
}

std::string fork_while_busy() {
  const std::jthread busy([](const std::stop_token& stop) {
    for (int number = 10; !stop.stop_requested(); ++number) on_cpu(number);
  });
  for (int k = 0; k < 12; ++k) {
    if (!succeeded(in_a_child([&] { return on_cpu(k % 4) == "right"; }))) return "WRONG";
  }
  return "right";
}

bool fork_during_first_call() {
  std::atomic<bool> has_ended = false;
  const std::jthread first([&] { has_ended = !on_cpu(0).empty(); });
  std::vector<pid_t> children;
  while (!has_ended && children.size() < 16)
    children.push_back(in_a_child([] { return on_cpu(0) == "right"; }));
  return std::ranges::count_if(children, succeeded) == std::ssize(children);
}

std::string fork_during_first_calls() {
  for (int k = 0; k < 20; ++k) {
    if (!succeeded(in_a_child(fork_during_first_call))) return "WRONG";
  }
  return "right";
}

std::string leave_busy_thread(int milliseconds) {
  std::thread([] {
    for (int number = 0;; ++number) {
      try {
        compute(formula(number), number, {.backend = Backend::Gpu});
      } catch (const kernfold::DeviceError&) {
        return;
      }
    }
  }).detach();
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  return "leaving";
}

std::string start_cuda() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  return init != nullptr && init(0) == 0 ? "started" : "not started";
}

void report(const std::function<std::string()>& action) {
  try {
    say(action());
  } catch (const kernfold::Error& error) {
    say(std::string("error: ") + error.what());
  }
}

std::string perform(const std::string& action) {
  const auto number = [&] { return std::stoi(action.substr(action.find('=') + 1)); };
  if (action.starts_with("cpu=")) return on_cpu(number());
  if (action.starts_with("gpu=")) return on_gpu(number());
  if (action.starts_with("device=")) return on_device(number());
  if (action == "auto") return compute(formula(0), 0, {});
  if (action == "gradients") return gradients();
  if (action.starts_with("budget=")) return set_budget(number());
  if (action.starts_with("stream=")) return stream(number());
  if (action == "threads") return on_threads();
  if (action == "busy-fork") return fork_while_busy();
  if (action == "first-fork") return fork_during_first_calls();
  if (action.starts_with("busy-exit=")) return leave_busy_thread(number());
  if (action == "start-cuda") return start_cuda();
  if (action == "fork") {
    if (const pid_t child = fork(); child != 0) std::exit(succeeded(child) ? 0 : 1);
    return "forked";
  }
  if (action == "at-exit") {
    std::atexit([] { report([] { return on_device(0); }); });
    return "registered";
  }
  throw std::invalid_argument("unknown action " + action);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): anything but kernfold's own errors should fail a test.
int main(int argc, char** argv) {
  for (int k = 1; k < argc; ++k) report([&] { return perform(argv[k]); });
  for (const kernfold::KernelInfo& kernel : kernfold::loaded_kernels()) {
    say("kernel " + kernel.architecture + (kernel.compiled ? " compiled" : " cached"));
  }
}
