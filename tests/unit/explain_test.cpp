// End-to-end tests of `gridfit explain`.
#include <gtest/gtest.h>

#include "harness/compile.hpp"
#include "support/json.hpp"
#include "support/text.hpp"
#include "toolkit/compile_database.hpp"

namespace gridfit::test {
namespace {

constexpr const char* kKernels = R"(
extern "C" __global__ void across(const float* a, float* b, int w, int h) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < w && y < h) b[x * h + y] = a[x * h + y];
}
extern "C" __global__ void stride(float* a, int n) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) a[i] = 1;
}
extern "C" __global__ void groups_of_four(float* a, size_t n) {
  int i = (blockIdx.x * blockDim.x + threadIdx.x) / 4;
  if (i < n) atomicAdd(a + i, 1);
}
extern "C" __global__ void wide(float* a, size_t n) {
  size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) a[i] = 1;
}
extern "C" __global__ void __launch_bounds__(256) tile(float* a) {
  __shared__ float own[100];
  own[threadIdx.x % 100] = a[blockIdx.x * blockDim.x + threadIdx.x];
  __syncthreads();
  a[blockIdx.x * blockDim.x + threadIdx.x] = own[7];
}
extern "C" __global__ void __cluster_dims__(16, 1, 1) clustered(float* a) { a[blockIdx.x] = 1; }
)";

class Explain : public testing::Test {
 protected:
  /// Runs `gridfit explain` with the space-separated arguments in `line`, followed by `extra_arguments`.
  ProcessResult run_explain(std::string_view line,
                            const std::vector<std::string>& extra_arguments = {}) const {
    Command command{{get_gridfit_path(), "explain"}, directory_.path()};
    for (const std::string_view word : split(line, ' ')) command.arguments.emplace_back(word);
    command.arguments.insert(command.arguments.end(), extra_arguments.begin(), extra_arguments.end());
    return run_command(command);
  }

  Json run_json(std::string_view line, int status = 0) const {
    const ProcessResult process = run_explain(line, {"--json", "-"});
    EXPECT_EQ(process.status, status) << line << "\n" << process.err;
    return Json::parse(process.out);
  }

  /// Writes a compilation database with `command` for k.cu.
  void set_compile_command(const std::string& command) const {
    write_file(directory_ / "compile_commands.json",
               dump({{{"directory", "."}, {"file", "k.cu"}, {"command", command}}}));
  }

  void expect_problem(std::string_view line, std::string_view expected_text) const {
    const Json report = run_json(line, 1);
    EXPECT_EQ(report["legal"], false);
    EXPECT_TRUE(contains(report["problems"].dump(), expected_text)) << report["problems"];
  }

  void expect_input_error(std::string_view line, std::string_view expected_text) const {
    const ProcessResult process = run_explain(line);
    EXPECT_EQ(process.status, 2) << line;
    EXPECT_TRUE(contains(process.err, expected_text)) << process.err;
  }

  std::string get_findings(std::string_view line) const { return run_json(line)["findings"].dump(); }
  void write_kernels() const { write_file(directory_ / "k", compile(kKernels, {"-fatbin", "-arch=sm_90"})); }

  TemporaryDirectory directory_;
};

TEST_F(Explain, ReportsOccupancyLimiterAndNextStep) {
  const Json report = run_json("--gpu h100 --registers 72 --block 32x8 --grid 198");
  EXPECT_EQ(report["legal"], true);
  EXPECT_EQ(report["blocks_per_sm"], 3);
  EXPECT_EQ(report["occupancy"], 0.375);
  EXPECT_EQ(report["waves"], 0.5);
  EXPECT_EQ(report["max_block"], 896);
  EXPECT_EQ(report["limiter"], "registers");
  EXPECT_EQ(report["next_step"], "With 64 registers, another block would fit.");
  EXPECT_EQ(run_json("--gpu h100 --registers 72 --block 32x8 --grid 100")["next_step"], "") << "SMs are idle";
  EXPECT_TRUE(contains(run_json("--gpu h100 --size 32x3000000")["advice"]["reason"], "the grid's limits"));
  EXPECT_EQ(run_json("--gpu SM_86 --sms 82 --block 128 --shared 30000")["limiter"], "shared memory");
  EXPECT_EQ(run_json("--gpu h100 --block 48")["idle_lanes"], 0.25);
  EXPECT_EQ(run_json("--gpu h100 --block 32 --grid 32")["idle_sms"], 100);
  EXPECT_EQ(run_json("--gpu h100 --block 32x8 --size 8x8")["padding"], 0.75);
}

TEST_F(Explain, AcceptsCommasBetweenAxes) {
  const Json report = run_json("--gpu h100 --block 16,16 --grid 4,3,2 --size 64,48,2");
  EXPECT_EQ(report["kernels"][0]["sizes"][0]["shape"],
            Json::parse(R"({"grid": [4, 3, 2], "block": [16, 16, 1]})"));
  EXPECT_EQ(report, run_json("--gpu h100 --block 16x16 --grid 4x3x2 --size 64x48x2"));
  expect_input_error("--gpu h100 --block 16,", "''");
  expect_input_error("--gpu h100 --block 1,1,1,1", "up to three");
}

TEST_F(Explain, NamesTheAxisThatIsOverItsLimit) {
  EXPECT_EQ(run_json("--gpu h100 --block 32 --grid 8x1x65535")["legal"], true);
  expect_problem("--gpu h100 --block 32 --grid 8x1x65536", "grid.z is 65536, over the limit of 65535. Fold");
  expect_problem("--gpu h100 --block 1x1x65", "block.z is 65");
  expect_problem("--gpu h100 --block 33x32", "33x32 = 1056 threads");
  EXPECT_EQ(run_json("--gpu h100 --block 33x32 --grid 2", 1)["nearest_legal"],
            "<<<dim3(2, 2), dim3(33, 31)>>>");
}

TEST_F(Explain, ZeroAndOversizedValuesAreIllegalNotBadInput) {
  expect_problem("--gpu h100 --block 256 --grid 0", "skip the launch");
  expect_problem("--gpu h100 --block 4x2x0", "block.z is 0");
  expect_problem("--gpu h100 --block 256 --size 0", "grid.x is 0");
  expect_problem("--gpu h100 --block 4294967296x4294967296x1", "block.x is 4294967296");
  expect_problem("--gpu h100 --block 32 --grid 99999999999999999999999", "grid.x");
  expect_problem("--gpu h100 --block 32 --shared 4294967296", "4294967296 bytes");
  expect_problem("--gpu h100 --block 32 --registers 256", "limit of 255");
}

TEST_F(Explain, ShowsTheArithmeticOfRegisters) {
  expect_problem("--gpu sm_103 --registers 156 --block 512", "156 registers x 512 threads = 79872");
  EXPECT_EQ(run_json("--gpu sm_103 --registers 156 --block 256")["max_block"], 384);
  expect_problem("--gpu h100 --registers 156 --block 416", "160 x 512 = 81920");
}

TEST_F(Explain, RegisterCountsInOneAllocationUnitGiveEqualResults) {
  const Json before = run_json("--gpu a100 --registers 41 --size 1048576");
  const Json after = run_json("--gpu a100 --registers 43 --size 1048576");
  EXPECT_EQ(before["occupancy"], after["occupancy"]);
  EXPECT_EQ(before["advice"], after["advice"]);
  EXPECT_EQ(before["advice"]["shape"], Json::parse(R"({"grid": [4096, 1, 1], "block": [256, 1, 1]})"));
}

TEST_F(Explain, ArchitectureDoesNotImplyAnSmCount) {
  EXPECT_EQ(run_json("--gpu H100 --block 1024 --grid 264 --cooperative")["legal"], true);
  expect_problem("--gpu h20 --block 1024 --grid 264 --cooperative", "78 SMs x 2 = 156");
  expect_input_error("--gpu sm_90 --block 1024 --grid 264 --cooperative", "--sms");
  EXPECT_TRUE(run_json("--gpu sm_90 --block 256 --grid 264")["waves"].is_null());
  EXPECT_EQ(run_json("--gpu t4 --sms 4 --block 256 --grid 32")["waves"], 2.0);
}

TEST_F(Explain, ChecksClustersCooperationAndSharedMemoryTogether) {
  write_kernels();
  const std::string launch = " --gpu h100 --grid 128 --block 256 --shared 229376 --cooperative";
  EXPECT_EQ(run_json(launch)["blocks_per_sm"], 1);
  expect_problem(launch + " --cluster 16", "portable limit of 8");
  expect_problem("k --kernel clustered --cluster 8" + launch, "compiled for clusters of 16");
  expect_problem(launch + " --cluster 3", "not a multiple");
  EXPECT_TRUE(contains(get_findings(launch + " --cluster 8"), "fewer can be resident"));
}

TEST_F(Explain, ReadsLimitsFromTheCodeAsBuilt) {
  write_kernels();
  expect_problem("k --gpu h100 --kernel tile --block 512", "__launch_bounds__ of 256");
  expect_problem("k --gpu h100 --kernel tile --block 256 --shared 232448", "400 static + 232448");
  EXPECT_EQ(run_json("k --gpu h100 --kernel tile --size 102400000")["advice"]["shape"]["block"][0], 256);
  EXPECT_TRUE(
      contains(run_json("k --gpu h100 --kernel tile --size 1000")["no_advice_reason"], "no bounds check"));
  EXPECT_EQ(run_json("k --gpu h100 --kernel tile")["kernels"][0]["contiguous_axes"], "x");
  EXPECT_GT(run_json("--kernel spilling " +
                     get_built_path("resources.cubin").string())["kernels"][0]["resources"]["stack_bytes"],
            0);
  write_file(directory_ / "k.cu", kKernels);
  EXPECT_TRUE(contains(get_findings("k.cu --gpu h100 --kernel wide --nvcc=-G"), "debug build"));
}

TEST_F(Explain, FindsIndicesThatOverflow) {
  write_kernels();
  EXPECT_TRUE(contains(get_findings("k --gpu h100 --kernel stride --size 2147000000 --grid 3456 --block 256"),
                       "2146999999 + 884736 = 2147884735"));
  EXPECT_EQ(get_findings("k --gpu h100 --kernel stride --size 2147000000 --grid 1056 --block 256"), "[]");
  EXPECT_TRUE(contains(
      get_findings("k --gpu h100 --kernel groups_of_four --size 1073741825 --grid 16777217 --block 256"),
      "32-bit index"));
  EXPECT_TRUE(contains(get_findings("k --gpu h100 --kernel across --size 50000x50000"), "2499999999"));
  EXPECT_EQ(get_findings("k --gpu h100 --kernel wide --size 10000000000"), "[]");
}

TEST_F(Explain, FollowsTheContiguousAxis) {
  write_kernels();
  const Json report = run_json("k --gpu h100 --kernel across --size 4096x4096 --block 32x8");
  EXPECT_EQ(report["kernels"][0]["contiguous_axes"], "y");
  EXPECT_EQ(report["coalescing"], 0.125);
  EXPECT_EQ(report["findings"][0]["kind"], "coalescing");
  EXPECT_EQ(report["advice"]["shape"]["block"][0], 1);
  EXPECT_TRUE(contains(run_explain("k --gpu h100 --kernel wide --size 100000000 --block 256").out,
                       "The launch is not the problem"));
}

TEST_F(Explain, AcceptsEveryInputFormat) {
  write_file(directory_ / "as saved.cu",
             "\xEF\xBB\xBF#include \"sizes.h\"\r\n__global__ void one(float* a) { a[threadIdx.x] = SIZE + "
             "EXTRA; }\r\nint main() { one<<<1, 1>>>(0); }\r\n");
  fs::create_directory(directory_ / "include");
  write_file(directory_ / "include/sizes.h", "#define SIZE 3\n");
  write_file(
      directory_ / "compile_commands.json",
      R"([{"directory": ".", "file": "as saved.cu", "command": "nvcc -Iinclude -DEXTRA=\"1 + 1\" -arch sm_75 -c 'as saved.cu' -o x.o"}])");
  for (const char* flags : {"-I include -DEXTRA=1", "-p ."})
    EXPECT_TRUE(contains(run_explain(flags, {"as saved.cu"}).out, "as saved.cu:2")) << flags;
  for (const std::string kind : {"-ptx", "-cubin", "-c", "-dc", "-lib", "-shared"}) {
    write_file(directory_ / "built", compile(kKernels, {kind, "-arch=sm_90", "-Xcompiler=-fPIC"}));
    const Json kernel = run_json("built --kernel stride")["kernels"][0];
    EXPECT_EQ(kernel["freedom"], kind == "-cubin" ? "fixed" : "stride") << kind;
    EXPECT_GT(kernel["registers"], 4) << kind;
  }
  fs::create_symlink(get_built_path("scenarios_jit"), directory_ / "program");
  EXPECT_EQ(run_json("program --gpu b200 --kernel advance")["kernels"][0]["freedom"], "regroup");
}

TEST_F(Explain, CompileCommandDoesNotModifyTheBuildDirectory) {
  write_file(directory_ / "k.cu", "__global__ void one(float* a) { *a = TWICE(1) + TEXT[0]; }");
  write_file(directory_ / "k.d", "kept");
  for (const std::string flags :
       {"--generate-dependencies-with-compile --dependency-output k.d --compile",
        "-MMD -MP -MF=k.d --device-c", "--keep --time k.d -ptx", "-save-temps -odir . -cubin"}) {
    const std::string command = R"(nvcc -DTWICE(x)=2*x -DTEXT=\"a\" )" + flags + " k.cu -o k.d && touch k.o";
    set_compile_command(command);
    EXPECT_EQ(run_json("k.cu -p .")["kernels"][0]["name"], "one") << flags;
    EXPECT_EQ(read_file(directory_ / "k.d"), "kept") << flags;
    EXPECT_EQ(std::distance(fs::directory_iterator(directory_.path()), {}), 3) << flags;
  }
}

TEST_F(Explain, ACompileCommandIsUnquotedButNotExpanded) {
  write_file(directory_ / "k.cu", "");
  const auto parse_flags = [&](const std::string& command) {
    set_compile_command(command);
    return toolkit::read_compile_flags(directory_.path(), directory_ / "k.cu").arguments;
  };
  EXPECT_EQ(
      parse_flags(R"(ccache nvcc  -I$HOME ~ /* -Ia\ b "-DA=\"x\n\"" '-DB="\"' -DC="it's" k.cu)"),
      (std::vector<std::string>{"-I$HOME", "~", "/*", "-Ia b", R"(-DA="x\n")", R"(-DB="\")", "-DC=it's"}));
  EXPECT_TRUE(contains(get_error_message([&] { parse_flags("nvcc '-DA k.cu"); }), "unclosed"));
}

TEST_F(Explain, AcceptsNvidiaSmiGpuNames) {
  const std::map<std::string, std::string> cases{
      {"NVIDIA H100 80GB HBM3", "H100 (sm_90, 132"},
      {"NVIDIA H100 PCIe", "H100 PCIe (sm_90, 114"},
      {"h100-pcie-80gb", "H100 PCIe (sm_90, 114"},
      {"NVIDIA A100-SXM4-40GB", "A100 (sm_80, 108"},
      {"NVIDIA A100 80GB PCIe", "A100 (sm_80, 108"},
      {"Tesla V100-PCIE-16GB", "V100 (sm_70, 80"},
      {"NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada (sm_89, 142"},
      {"NVIDIA H100 NVL", "H100 NVL (sm_90, 132"},
      {"NVIDIA GH200 144G HBM3e", "GH200 (sm_90, 132"},
      {"NVIDIA B300 SXM6 AC", "B300 (sm_103, 148"},
      {"NVIDIA GeForce RTX 4060 Ti", "RTX 4060 Ti (sm_89, 34"},
      {"NVIDIA GeForce RTX 4090 Laptop GPU", "RTX 4090 Laptop (sm_89, 76"},
      {"RTX 3080 12GB", "RTX 3080 12GB (sm_86, 70"},
      {"Quadro RTX 4000 with Max-Q Design", "Quadro RTX 4000 Max-Q (sm_75, 40"},
      {"NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 (sm_120, 188"},
      {"NVIDIA GH200 480GB", "GH200 (sm_90, 132"},
      {"NVIDIA GeForce RTX 4070 Ti", "RTX 4070 Ti (sm_89, 60"}};
  for (const auto& [name, gpu] : cases)
    EXPECT_TRUE(run_explain("--block 32 --gpu", {name}).out.starts_with(gpu)) << name;
  // A MIG instance has fewer SMs than its GPU.
  EXPECT_EQ(run_explain("--block 32 --gpu", {"NVIDIA A100-SXM4-40GB MIG 1g.5gb"}).status, 2);
  EXPECT_EQ(run_json("--gpu sm_107 --block 32")["blocks_per_sm"], 16);
  EXPECT_EQ(run_json("--gpu sm_107 --block 256")["blocks_per_sm"], 4);
  expect_input_error("--gpu sm_130 --block 32", "no limits for sm_130");
}

TEST_F(Explain, NearestLegalLaunchSaysWhatItCovers) {
  const Json report = run_json("--gpu h100 --size 32x3000000 --block 32x32", 1);
  EXPECT_TRUE(contains(report["nearest_legal"], "covers only 32x2097120 of 32x3000000"));
  const Json& shape = report["advice"]["shape"];
  EXPECT_GE(shape["grid"][1].get<uint64_t>() * shape["block"][1].get<uint64_t>(), 3000000U);
}

TEST_F(Explain, ReadsPtxOfOtherProducers) {
  const auto make_ptx = [](std::string_view version, std::string_view target, std::string_view name = "k") {
    return format_text(".version {}\n.target {}\n.address_size 64\n.visible .entry {}() {{ ret; }}\n",
                       version, target, name);
  };
  const std::string banner = "\nFatbin ptx code:\n================\narch = sm_90\ncode version = [8,0]\n\n";
  const std::string ptx = make_ptx("8.0", "sm_90");
  write_file(directory_ / "k.ptx", ptx);
  const Json expected = run_json("k.ptx --gpu h100");
  for (const std::string& text : {ptx + '\0', banner + ptx, make_ptx("9.9", "sm_90")}) {
    write_file(directory_ / "k.ptx", text);
    EXPECT_EQ(run_json("k.ptx --gpu h100"), expected) << text;
  }
  write_file(directory_ / "dump", banner + ptx + banner + make_ptx("8.0", "sm_90", "other"));
  EXPECT_EQ(run_json("dump --gpu h100")["kernels"].size(), 2U);
  write_file(directory_ / "k.ptx", make_ptx("8.0", "sm_52"));
  EXPECT_EQ(run_json("k.ptx")["legal"], true);
}

TEST_F(Explain, InstantiatesTheNamedTemplate) {
  write_file(
      directory_ / "k.cuh",
      "template <class T, unsigned N> __global__ void fill(T* a) { a[blockIdx.x * N + threadIdx.x] = 1; }");
  EXPECT_EQ(
      run_json("k.cuh --gpu h100 --kernel fill<float,128> --size 1048576")["advice"]["shape"]["block"][0],
      128);
}

TEST_F(Explain, KeepsTheSuffixOfATarget) {
  const std::string source = R"(__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); })";
  write_file(directory_ / "k.cu", source);
  set_compile_command("nvcc --generate-code=arch=compute_90a,code=[compute_90a,sm_90a] -c k.cu");
  for (const std::string flags : {"--gpu sm_90a", "--gpu h100 --nvcc=-arch=sm_90a", "--gpu h200 -p ."})
    EXPECT_EQ(run_json("k.cu " + flags)["legal"], true) << flags;
  write_file(directory_ / "k", compile("__global__ void k() {}", {"-cubin", "-arch=sm_100a"}));
  EXPECT_EQ(run_json("k --gpu sm_100")["legal"], true);
  expect_input_error("k --gpu sm_103", "sm_100a, which runs on that architecture alone");
  write_file(directory_ / "k", compile("__global__ void k() {}", {"-cubin", "-arch=sm_100f"}));
  EXPECT_EQ(run_json("k --gpu sm_103")["legal"], true);
}

TEST_F(Explain, RegistersOfAnUnlinkedKernelAreALowerBound) {
  const std::string source =
      "extern __device__ int callee(int); __global__ void k(int* a) { *a = callee(*a); }";
  write_file(directory_ / "k.cu", source);
  write_file(directory_ / "k.ptx", compile_to_ptx(source, {"-rdc=true"}));
  for (const std::string file : {"k.cu", "k.ptx"}) {
    const Json report = run_json(file + " --gpu h100 --block 1024 --grid 4096");
    EXPECT_TRUE(contains(report["findings"].dump(), "calls callee, whose code is not in this file")) << file;
    EXPECT_EQ(report["verdict"], "");
  }
}

TEST(CommandLine, NamesTheRemedy) {
  const TemporaryDirectory directory;
  const auto run_gridfit = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), get_gridfit_path());
    return run_command({arguments, directory.path()});
  };
  EXPECT_TRUE(contains(run_gridfit({"expalin"}).err, "the nearest is 'explain'"));
  for (const char* command : {"tune", "run", "check"})
    EXPECT_TRUE(contains(run_gridfit({command, "--help"}).out, "-- PROGRAM")) << command;
  write_file(directory / "gridfit.json", "{}");
  EXPECT_TRUE(contains(run_gridfit({"explain", "gridfit.json"}).err, "gridfit show --tuning"));
  EXPECT_TRUE(contains(run_gridfit({"explain", std::string(5000, 'a')}).err, "cannot access"));
  EXPECT_EQ(run_gridfit({"check", "--fail", "--", "true"}).status, 1);
  EXPECT_EQ(run_gridfit({"check", "--", "true"}).status, 0);
}

TEST_F(Explain, OverwritesOnlyItsOwnReports) {
  for (const char* option : {"--json", "--html"}) {
    for (const char* text :
         {"__global__ void blur() {}", "{\"name\": \"my project\"}", "<!doctype html><p>my page"}) {
      write_file(directory_ / "mine", text);
      expect_input_error(format_text("--gpu h200 --block 64 {} mine", option), "mine");
      EXPECT_EQ(read_file(directory_ / "mine"), text);
    }
    fs::remove(directory_ / "mine");
    for (int round = 0; round < 2; ++round)
      EXPECT_EQ(run_explain("--gpu h200 --block 64", {option, "mine"}).status, 0);
  }
}

TEST_F(Explain, NamesTheCauseOfBadInput) {
  expect_input_error("--gpu h200 --size 1,000", "thousands separators");
  write_kernels();
  write_file(directory_ / "broken.cu", "__global__ void f() { undeclared = 1; }");
  write_file(directory_ / "host.cu", "int main() {}");
  write_file(directory_ / "broken.ptx", ".version 9.0\n.target sm_90\n.address_size 64\n.entry f() { mov");
  expect_input_error("--gpu h1000 --block 32", "nearest names are H100");
  expect_input_error("--gpu h100 --block 32y8", "'32y8'");
  expect_input_error("--gpu h100 --block=-4", "'-4'");
  expect_input_error("--gpu h100 --block 1x1x1x1", "up to three");
  expect_input_error("", "needs a file");
  expect_input_error("missing.cu", "No such file");
  expect_input_error("broken.cu", "\"undeclared\" is undefined");
  expect_input_error("broken.ptx", "line 4");
  expect_input_error("host.cu", "has no kernels");
  expect_input_error("/bin/sh", "has no kernels");
  expect_input_error("k --kernel other", "the file has across");
  expect_input_error("k --gpu t4", "built for sm_90");
  expect_input_error("k --json ./k", "not overwritten");
}

TEST(Nvcc, FindsAHostCompilerThatNvccAccepts) {
  const TemporaryDirectory directory;
  // This nvcc, like 13.0 beside GCC 16, fails unless it is given another host compiler.
  write_file(directory / "nvcc", format_text("#!/bin/sh\ncase \"$*\" in *-ccbin*) exec '{}' \"$@\";; esac\n"
                                             "echo 'error: #error -- unsupported GNU version!' >&2; exit 1\n",
                                             toolkit::find_tool("nvcc").string()));
  fs::permissions(directory / "nvcc", fs::perms::owner_all);
  write_file(directory / "fill.cu", "__global__ void fill(int* x) { x[threadIdx.x] = 1; }");
  const auto explain_with_path = [&](const std::string& search_path) {
    return run_command({{get_gridfit_path(), "explain", "fill.cu", "--gpu", "h100"},
                        directory.path(),
                        {{"PATH", search_path}}});
  };
  const ProcessResult found =
      explain_with_path(directory.path().string() + ":" + get_environment_variable("PATH"));
  EXPECT_EQ(found.status, 0) << found.err;
  EXPECT_TRUE(contains(found.out, "fill")) << found.out;
  const ProcessResult missing = explain_with_path(directory.path());
  EXPECT_EQ(missing.status, 2);
  EXPECT_TRUE(contains(missing.err, "install one of GCC 11 to 15")) << missing.err;
}

}  // namespace
}  // namespace gridfit::test
