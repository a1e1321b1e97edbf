// Runs a module with two entry points, which share a state: translate MODULE ID...
//
// "encode" takes the ids of a sentence, and leaves what it makes of them on the device. "decode"
// takes one token at a time, and gives the next token's logits. Each has one input and one output.

#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>

enum { kTokens = 4 };

static void check(PumiceStatus status) {
  if (status != PumiceOk) {
    fprintf(stderr, "error: %s\n", pumiceGetErrorMessage());
    exit(EXIT_FAILURE);
  }
}

/// Runs an entry point on a vector of ids. The caller frees the result.
static float *run(PumiceModel *entry, const int64_t *ids, int64_t count, int64_t *resultShape) {
  PumicePort port;
  check(pumiceModelGetOutput(entry, 0, &port));
  PumiceInput input = {.data = ids, .bytes = count * sizeof(*ids), .shape = &count};
  PumiceOutput output = {.data = malloc(port.bytes), .bytes = port.bytes, .shape = resultShape};
  check(pumiceModelRun(entry, &input, 1, &output, 1));
  return output.data;
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: translate MODULE ID...\n");
    return EXIT_FAILURE;
  }
  PumiceModule *module;
  PumiceDevice *device;
  PumiceModel *model, *encode, *decode;
  check(pumiceModuleOpen(argv[1], &module));
  check(pumiceDeviceOpen("vulkan", NULL, &device));
  check(pumiceModelLoad(device, module, &model));
  check(pumiceModelGetEntry(model, "encode", &encode));
  check(pumiceModelGetEntry(model, "decode", &decode));

  int64_t *ids = malloc(argc * sizeof(*ids));
  for (int i = 2; i < argc; ++i)
    ids[i - 2] = strtoll(argv[i], NULL, 10);
  free(run(encode, ids, argc - 2, NULL));
  free(ids);

  int64_t token = 0;
  for (int i = 0; i < kTokens; ++i) {
    int64_t shape[2];
    float *logits = run(decode, &token, 1, shape);
    token = 0;
    for (int64_t word = 1; word < shape[1]; ++word)
      token = logits[word] > logits[token] ? word : token;
    printf("%lld %g\n", (long long)token, logits[token]);
    free(logits);
  }

  pumiceModelRelease(decode);
  pumiceModelRelease(encode);
  pumiceModelRelease(model);
  pumiceDeviceRelease(device);
  pumiceModuleRelease(module);
  return EXIT_SUCCESS;
}
