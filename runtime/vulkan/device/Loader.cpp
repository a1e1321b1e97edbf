#include "vulkan/device/Loader.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

namespace pumice::vulkan {
namespace {

/// Returns a file's folder after resolving symbolic links, or an empty string if it does not exist.
std::string findFolder(const std::string &file) {
  std::array<char, PATH_MAX> buffer;
  std::string path = realpath(file.c_str(), buffer.data()) ? buffer.data() : "";
  return path.substr(0, path.rfind('/'));
}

} // namespace

std::vector<std::string> listLoaders() {
  std::vector<std::string> names;
  auto addEnvironment = [&](const std::string &prefix) {
    if (access((prefix + "/conda-meta").c_str(), F_OK) == 0)
      names.push_back(prefix + "/lib/libvulkan.so.1");
  };
  // Conda's Python finds its environment's loader first, so the programs installed beside it must
  // do so too, or they could see other GPUs. In a virtual environment, "python" is a link into the
  // base environment.
  std::string programs = findFolder("/proc/self/exe");
  for (const std::string &folder : {programs, findFolder(programs + "/python")})
    addEnvironment(folder + "/..");
  names.emplace_back("libvulkan.so.1");
  names.emplace_back("libvulkan.so");
  // A setuid program must not load a library from a path that its caller chose.
  if (const char *active = std::getenv("CONDA_PREFIX"); active && !getauxval(AT_SECURE))
    addEnvironment(active);
  return names;
}

PFN_vkGetInstanceProcAddr openLoader(const std::vector<std::string> &names) {
  for (const std::string &name : names)
    if (void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))
      if (void *entry = dlsym(library, "vkGetInstanceProcAddr"))
        return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  fail(Error::Kind::Unsupported, "the Vulkan loader (", join(names, ", "), ") was not found",
       "\n  install it (libvulkan1 on Debian and Ubuntu, libvulkan-loader on conda-forge) and a "
       "Vulkan driver");
}

} // namespace pumice::vulkan
