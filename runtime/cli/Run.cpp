#include "cli/Run.h"

#include "cli/Npy.h"
#include "core/Support.h"
#include "core/api/Registry.h"
#include "core/plan/Plan.h"

#include <iomanip>
#include <set>

namespace pumice::cli {
namespace {

using enum Error::Kind;
using Tensors = std::map<std::string, HostTensor>;

Tensors readInputs(const std::vector<std::string> &assignments) {
  Tensors tensors;
  for (const std::string &assignment : assignments) {
    size_t sign = assignment.find('=');
    if (sign == std::string::npos)
      fail(BadInput, "'", assignment, "' does not name an input\n  write --input NAME=FILE.npy");
    std::string name = assignment.substr(0, sign);
    if (!tensors.emplace(name, readNpy(assignment.substr(sign + 1))).second)
      fail(BadInput, "input '", name, "' is given twice");
  }
  return tensors;
}

void reportInputs(const Feeds &feeds, const Tensors &given, const Ports &ports,
                  std::ostream &report) {
  for (const auto &port : ports)
    report << "input   " << port->name << ": " << getFeedType(feeds.at(port->name)).str()
           << (given.contains(port->name) ? "\n" : ", random\n");
}

/// Returns a safe and unused file name for a port, whose own name may hold anything, such as
/// slashes.
std::string chooseFileName(std::string name, std::set<std::string> &taken) {
  std::ranges::replace_if(
      name,
      [](unsigned char letter) { return !std::isalnum(letter) && letter != '-' && letter != '.'; },
      '_');
  while (!taken.insert(name).second)
    name += '_';
  return name + ".npy";
}

void reportOutputs(const std::vector<HostTensor> &outputs, const Ports &ports,
                   const std::filesystem::path &folder, std::ostream &report) {
  std::error_code reportedByWriteNpy;
  std::filesystem::create_directories(folder, reportedByWriteNpy);
  std::set<std::string> fileNames;
  for (size_t index = 0; index < ports.size(); ++index) {
    std::string line = concat("output  ", ports[index]->name, ": ", outputs[index].getType().str());
    if (!folder.empty()) {
      std::filesystem::path path = folder / chooseFileName(ports[index]->name, fileNames);
      writeNpy(path, outputs[index].getView());
      line += ", in " + path.string();
    }
    report << line << "\n";
  }
}

void reportState(const Model &model, std::ostream &report) {
  const schema::PlanT &plan = model.getPlan();
  if (plan.states.empty())
    return;
  report << "state   " << model.getFootprint().stateBytes << " bytes";
  if (getCapacity(plan) != 0)
    report << ", with " << model.getLength() << " of " << getCapacity(plan) << " positions in use";
  report << "\n";
}

void printClock(Clock clock, std::ostream &report) {
  if (clock == Clock::Host)
    report << "This device has no timestamps, so its times come from the host's clock.\n";
}

void print(const Benchmark &benchmark, std::ostream &report) {
  report << std::fixed << std::setprecision(3) << "\nMedian of " << benchmark.samples.size()
         << " runs: " << benchmark.hostMs << " ms on the host, " << benchmark.deviceMs
         << " ms on the device\n";
  printClock(benchmark.clock, report);
}

void print(const Profile &profile, std::ostream &report) {
  constexpr int kTimeWidth = 12;
  report << std::fixed << std::setprecision(1) << "\n"
         << std::setw(kTimeWidth) << "time, us"
         << "  kernel (nodes)\n";
  double total = 0;
  for (const Profile::Row &row : profile.rows) {
    report << std::setw(kTimeWidth) << row.deviceUs << "  " << row.kernel << " ("
           << join(row.nodes, ", ") << ")\n";
    total += row.deviceUs;
  }
  report << std::setw(kTimeWidth) << total << "  all " << profile.rows.size() << " dispatches\n";
  report << std::setw(kTimeWidth) << profile.runUs << "  a whole run, in which they overlap\n";
  printClock(profile.clock, report);
}

std::string describe(const std::string &spec, const std::string &name, bool isSoftware) {
  return concat(spec, ": ", name, isSoftware ? ", which runs on the CPU\n" : "\n");
}

void finish(std::ostream &report) {
  if (!report.flush())
    fail(BadInput, "cannot print the report\n  check that its disk has room");
}

} // namespace

void run(const RunOptions &options, std::ostream &report) {
  std::shared_ptr<Module> module = Module::open(options.module);
  size_t entry = module->findEntry(options.entry);
  Tensors inputs = readInputs(options.inputs);
  std::shared_ptr<Device> device = openDevice(options.device, {.cacheFolder = options.cacheFolder});
  std::unique_ptr<Model> model = device->load(module);
  report << "device  " << describe(device->getSpec(), device->getName(), device->isSoftware());
  if (!model->getWarning().empty())
    report << "warning " << model->getWarning() << "\n";

  Feeds feeds;
  for (const auto &[name, tensor] : inputs)
    feeds[name] = tensor.getView();
  std::vector<HostTensor> random = addRandomFeeds(feeds, model->getPlan(), entry, /*length=*/0);
  reportInputs(feeds, inputs, model->getEntry(entry).inputs, report);

  // A server of an earlier release knows no seeds.
  if (options.seed != 0)
    model->seed(options.seed);
  for (size_t earlier = 1; earlier < options.runs; ++earlier)
    model->runEntry(feeds, entry);
  reportOutputs(model->runEntry(feeds, entry), model->getEntry(entry).outputs, options.outputFolder,
                report);
  reportState(*model, report);
  model->reset();
  if (options.benchmark)
    print(model->benchmark(feeds, options.sampling, entry), report);
  if (options.profile)
    print(model->profile(feeds, options.sampling, entry), report);
  finish(report);
}

void printStatistics(const RunOptions &options, const StatisticsOptions &wanted,
                     std::ostream &report) {
  std::shared_ptr<Module> module = Module::open(options.module);
  report << toJson(openDevice(options.device)->takeStatistics(*module, wanted));
  finish(report);
}

void printDevices(std::ostream &report) {
  // listDevices() would hide why a back end has none.
  for (const BackendEntry &backend : getBackends())
    if (backend.list)
      for (const DeviceInfo &device : backend.list())
        report << describe(device.spec, device.target.name, device.isSoftware);
  finish(report);
}

} // namespace pumice::cli
