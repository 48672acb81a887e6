#include "base/deep_stack.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <latch>
#include <stdexcept>
#include <vector>

#include "catch.hpp"

using namespace kernfold;

namespace {

using Works = std::vector<std::function<void()>>;

/// Leaves the process only so much more address space, for as long as it lives.
class AddressLimit {
 public:
  explicit AddressLimit(rlim_t spare_megabytes) {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit limit{pages * getpagesize() + (spare_megabytes << 20), before_.rlim_max};
    setrlimit(RLIMIT_AS, &limit);
  }
  AddressLimit(const AddressLimit&) = delete;
  AddressLimit& operator=(const AddressLimit&) = delete;
  ~AddressLimit() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

}  // namespace

TEST_CASE("works on deep stacks run at once, and a failure waits for the others") {
  std::latch both(2);
  bool finished = false;
  const Works works{[&] {
                      both.arrive_and_wait();
                      throw std::runtime_error("first");
                    },
                    [&] {
                      both.arrive_and_wait();
                      finished = true;
                    }};
  CHECK_THROWS_WITH(run_with_deep_stacks(works), "first");
  CHECK(finished);
}

TEST_CASE("works take turns where there is room for one deep stack") {
  std::atomic<int> finished = 0;
  const Works works(3, [&] { ++finished; });
  {
    const AddressLimit one_stack(400);
    run_with_deep_stacks(works);
  }
  CHECK(finished == 3);
  const AddressLimit no_stack(100);
  CHECK_THROWS_WITH(run_with_deep_stacks(works), says("ulimit -v"));
}
