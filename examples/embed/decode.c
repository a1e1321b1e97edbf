// Continues token ids with a module from `pumice generate --output`: decode MODULE ID...
//
// It prints the likeliest next tokens. Then it goes back to the state that it saved after the
// prompt, as an app would for a system prompt, and prints them again.

#include <pumice.h>
#include <stdio.h>
#include <stdlib.h>

enum { kTokens = 8 };

static void check(PumiceStatus status) {
  if (status != PumiceOk) {
    fprintf(stderr, "error: %s\n", pumiceGetErrorMessage());
    exit(EXIT_FAILURE);
  }
}

/// Appends the ids in chunks, and returns the likeliest next one. The logits stay on the device.
static int64_t append(PumiceModel *decode, PumiceTensor *logits, const int64_t *ids,
                      int64_t count) {
  PumicePort port;
  check(pumiceModelGetInput(decode, 0, &port));
  int64_t chunk = port.type.shape[1], token = 0;
  for (int64_t done = 0; done < count; done += chunk) {
    int64_t shape[] = {1, count - done < chunk ? count - done : chunk};
    PumiceInput input = {.data = ids + done, .bytes = shape[1] * sizeof(*ids), .shape = shape};
    PumiceOutput outputs[] = {{.tensor = logits}, {.data = &token, .bytes = sizeof(token)}};
    check(pumiceModelRun(decode, &input, 1, outputs, 2));
  }
  return token;
}

static void print(PumiceModel *decode, PumiceTensor *logits, int64_t token) {
  for (int i = 1; i < kTokens; ++i) {
    printf("%lld ", (long long)token);
    token = append(decode, logits, &token, 1);
  }
  printf("%lld\n", (long long)token);
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: decode MODULE ID...\n");
    return EXIT_FAILURE;
  }
  PumiceModule *module;
  PumiceDevice *device;
  PumiceModel *model, *decode;
  PumiceTensor *logits;
  PumicePort port;
  check(pumiceModuleOpen(argv[1], &module));
  check(pumiceDeviceOpen("vulkan", NULL, &device));
  check(pumiceModelLoad(device, module, &model));
  check(pumiceModelGetEntry(model, "decode", &decode));
  check(pumiceModelGetOutput(decode, 0, &port));
  check(pumiceTensorCreate(device, port.type, "global", &logits));

  int64_t *ids = malloc(argc * sizeof(*ids));
  for (int i = 2; i < argc; ++i)
    ids[i - 2] = strtoll(argv[i], NULL, 10);
  int64_t first = append(decode, logits, ids, argc - 2);
  free(ids);

  PumiceState *saved;
  check(pumiceModelGetState(model, &saved));
  print(decode, logits, first);
  check(pumiceModelSetState(model, pumiceStateGetTensors(saved), pumiceStateCountTensors(saved)));
  print(decode, logits, first);

  pumiceStateRelease(saved);
  pumiceTensorRelease(logits);
  pumiceModelRelease(decode);
  pumiceModelRelease(model);
  pumiceDeviceRelease(device);
  pumiceModuleRelease(module);
  return EXIT_SUCCESS;
}
