#include "cpu/compile/jit.hpp"

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/CompileUtils.h>
#include <llvm/ExecutionEngine/Orc/ExecutionUtils.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/Mem2Reg.h>

#include <mutex>

#include "base/deep_stack.hpp"
#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "kernfold/error.hpp"

namespace kernfold::cpu {
namespace {

// Part of the cache key: change it with the passes or the options below.
constexpr std::string_view options = "mem2reg,early-cse,instcombine,simplifycfg;O2;pic;small";

void check(llvm::Error error) {
  if (!error) return;
  throw DeviceError(text(
      "LLVM cannot make code for this CPU: {}. It needs free memory that it may mark executable",
      llvm::toString(std::move(error))));
}

template <typename T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::forward<T>(*result);
}

llvm::orc::JITTargetMachineBuilder machine_for(const Target& target) {
  llvm::orc::JITTargetMachineBuilder machine{llvm::Triple(target.triple)};
  machine.setCPU(target.model).setFeatures(target.features);
  machine.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  machine.setCodeGenOptLevel(llvm::CodeGenOptLevel::Default);
  return machine;
}

/// The engine links and unlinks on the thread that asks, one library at a time.
std::mutex linking;

llvm::orc::LLJIT& engine() {
  return *once([] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    // By default LLVM would end the process. The handler is ours alone: this copy of LLVM is
    // hidden.
    llvm::remove_fatal_error_handler();
    llvm::install_fatal_error_handler([](void* /*data*/, const char* reason, bool /*crash*/) {
      throw InternalError(text("LLVM failed: {}", reason));
    });
    llvm::orc::LLJITBuilder builder;
    builder.setJITTargetMachineBuilder(machine_for(host_target()));
    builder.setPlatformSetUp(llvm::orc::setUpInactivePlatform);
    builder.setProcessSymbolsJITDylibSetup(
        [](llvm::orc::LLJIT& owner) -> llvm::Expected<llvm::orc::JITDylibSP> {
          auto math = llvm::orc::DynamicLibrarySearchGenerator::Load("libm.so.6", '\0');
          if (!math) return math.takeError();
          llvm::orc::JITDylib& library = owner.getExecutionSession().createBareJITDylib("libm");
          library.addGenerator(std::move(*math));
          return &library;
        });
    return checked(builder.create());
  });
}

/// The scalar code arrives hoisted and vectorised, so a few clean-up passes are enough.
void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::PromotePass());
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::InstCombinePass());
  passes.addPass(llvm::SimplifyCFGPass());
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) passes.run(function, functions);
  }
}

std::string compile(const std::string& source, const Target& target) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic diagnostic;
  const std::unique_ptr<llvm::Module> module =
      llvm::parseAssemblyString(source, diagnostic, context);
  std::string problems;
  llvm::raw_string_ostream report(problems);
  if (!module) diagnostic.print("kernel", report, /*ShowColors=*/false);
  if (!module || llvm::verifyModule(*module, &report)) {
    throw InternalError("kernfold generated invalid LLVM IR: " + problems);
  }
  const std::unique_ptr<llvm::TargetMachine> machine =
      checked(machine_for(target).createTargetMachine());
  module->setDataLayout(machine->createDataLayout());
#if LLVM_VERSION_MAJOR >= 21
  module->setTargetTriple(machine->getTargetTriple());
#else
  module->setTargetTriple(target.triple);
#endif
  optimise(*module, *machine);
  return checked(llvm::orc::SimpleCompiler(*machine)(*module))->getBuffer().str();
}

/// Held by a thread that is inside LLVM, which has locks of its own.
struct UsingLlvm : NoFork {
  UsingLlvm() { engine(); }
};

struct Library : plan::Module {
  Library() = default;
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only starting the engine throws, and it has started.
  ~Library() override {
    if (linked == nullptr) return;
    const UsingLlvm in_use;
    const std::scoped_lock lock(linking);
    llvm::consumeError(engine().getExecutionSession().removeJITDylib(*linked));
    engine().getExecutionSession().getSymbolStringPool()->clearDeadEntries();
  }

  llvm::orc::JITDylib* linked = nullptr;
};

std::unique_ptr<plan::Module> link(const std::string& object, const plan::Source& source,
                                   const Target& target) {
  static int64_t libraries = 0;
  auto library = std::make_unique<Library>();
  library->architecture = "cpu-" + target.model;
  const UsingLlvm in_use;
  const std::scoped_lock lock(linking);
  library->linked = &checked(engine().createJITDylib(text("kernel{}", libraries++)));
  check(engine().addObjectFile(*library->linked, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (const std::string& name : source.entry_points)
    library->functions.push_back(checked(engine().lookup(*library->linked, name)).toPtr<void*>());
  return library;
}

}  // namespace

std::unique_ptr<plan::Module> load(const plan::Source& source, const Target& target,
                                   const cache::Store& store) {
  const std::string key = cache::make_key(
      {source.text, target.triple, target.model, target.features, compiler_name(), options});
  if (const std::optional<cache::Entry> entry = store.load(key)) {
    try {
      return link(entry->binary, source, target);
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
      // An object that the linker refuses is built again.
    }
  }

  cache::Entry entry{source.labels, source.text, {}};
  {
    const UsingLlvm in_use;
    run_with_deep_stack([&] { entry.binary = compile(source.text, target); });
  }
  std::unique_ptr<plan::Module> module = link(entry.binary, source, target);
  entry.labels["arch"] = module->architecture;
  entry.labels["compiler"] = compiler_name();
  store.publish(key, entry);
  module->compiled = true;
  return module;
}

}  // namespace kernfold::cpu
