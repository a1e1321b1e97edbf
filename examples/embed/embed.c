// Runs a module of one input and one output on zeros: embed MODULE [CACHE_FOLDER]

#include <pumice.h>

#include <stdio.h>
#include <stdlib.h>

static void check(PumiceStatus status) {
  if (status != PumiceOk) {
    fprintf(stderr, "error: %s\n", pumiceGetErrorMessage());
    exit(EXIT_FAILURE);
  }
}

int main(int argc, char **argv) {
  PumiceDeviceOptions options = {.size = sizeof(options), .cacheFolder = argc > 2 ? argv[2] : NULL};
  PumiceModule *module;
  PumiceDevice *device;
  PumiceModel *model;
  check(pumiceModuleOpen(argv[1], &module));
  check(pumiceDeviceOpen("vulkan", &options, &device));
  check(pumiceModelLoad(device, module, &model));

  PumicePort in, out;
  check(pumiceModelGetInput(model, 0, &in));
  check(pumiceModelGetOutput(model, 0, &out));
  void *zeros = calloc(in.bytes, 1), *result = malloc(out.bytes);
  PumiceInput input = {.data = zeros, .bytes = in.bytes};
  PumiceOutput output = {.data = result, .bytes = out.bytes};
  check(pumiceModelRun(model, &input, 1, &output, 1));

  printf("%s: %zu bytes from %s\n", out.name, out.bytes, pumiceDeviceGetName(device));
  if (out.type.element == PumiceFloat32 && out.bytes != 0)
    printf("%s[0] = %g\n", out.name, *(float *)result);

  free(zeros);
  free(result);
  pumiceModelRelease(model);
  pumiceDeviceRelease(device);
  pumiceModuleRelease(module);
  return EXIT_SUCCESS;
}
