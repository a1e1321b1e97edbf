// Pumice's runtime for C: it loads compiled modules and runs them on a Vulkan GPU.
//
// A function that can fail returns a status, and writes its result, if any, to its last argument.
// Any thread may use any handle. Handles can be released in any order, and releasing NULL is fine.
// Elements in the host's memory are dense and in row-major order.
//
// A program that was built with this header works with the library of every later release. Those
// only add functions, append values to the enums, and append fields to the structs of options.

#ifndef PUMICE_H
#define PUMICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
// NOLINTBEGIN(modernize-use-using)

typedef struct PumiceModule PumiceModule;
typedef struct PumiceDevice PumiceDevice;
typedef struct PumiceModel PumiceModel;
typedef struct PumiceState PumiceState;
typedef struct PumiceSubmission PumiceSubmission;
typedef struct PumiceTensor PumiceTensor;
typedef struct PumiceTimer PumiceTimer;

typedef enum PumiceStatus {
  PumiceOk,
  PumiceBadInput,
  PumiceUnsupported,
  PumiceOutOfMemory,
  /// Open the device again. Its old models, tensors and timers can only be released.
  PumiceDeviceLost,
  PumiceInternalError,
} PumiceStatus;

/// What this thread's last failure was about. It is valid until the next one.
const char *pumiceGetErrorMessage(void);

typedef enum PumiceElement {
  PumiceFloat32,
  PumiceFloat16,
  PumiceInt64,
  PumiceInt32,
  PumiceInt16,
  PumiceInt8,
  PumiceUint16,
  PumiceUint8,
  PumiceBool,
  PumiceUint32,
  PumiceUint64,
  PumiceBfloat16,
  PumiceFloat64,
} PumiceElement;

typedef struct PumiceType {
  PumiceElement element;
  size_t rank;
  const int64_t *shape;
} PumiceType;

// Modules: compiled models, as `pumice compile` writes them.

/// The weights stay in the file, which is kept open. It may be removed, or replaced by renaming.
/// Once it is written over in place, pumiceModelLoad may fail, but never loads other weights.
PumiceStatus pumiceModuleOpen(const char *path, PumiceModule **module);
/// Likewise for a part of an open file, such as an asset in an APK. `file` can then be closed.
PumiceStatus pumiceModuleOpenRange(int file, uint64_t offset, size_t bytes, PumiceModule **module);
/// Copies the data.
PumiceStatus pumiceModuleRead(const void *data, size_t bytes, PumiceModule **module);
void pumiceModuleRelease(PumiceModule *module);

/// An item of a module's metadata, in UTF-8. Its pointers are valid for as long as the module is.
typedef struct PumiceProperty {
  const char *key;
  /// A NUL follows it, which `bytes` does not count. It may also hold some.
  const char *value;
  size_t bytes;
} PumiceProperty;

size_t pumiceModuleCountMetadata(const PumiceModule *module);
PumiceStatus pumiceModuleGetMetadata(const PumiceModule *module, size_t index,
                                     PumiceProperty *property);
/// Fails with PumiceBadInput if the module has no such key.
PumiceStatus pumiceModuleFindMetadata(const PumiceModule *module, const char *key,
                                      PumiceProperty *property);

// Devices. Each does its work in the order of the calls.

typedef struct PumiceDeviceOptions {
  /// Set it to sizeof(PumiceDeviceOptions), and all fields that you do not use to zero. A library
  /// takes the fields beyond this size for zeros, and refuses a later one that is not zero.
  size_t size;
  /// Where compiled pipelines are kept between launches. If NULL, they are not.
  const char *cacheFolder;
  /// Hears of problems that are no errors, on the thread of the call that meets them.
  void (*log)(void *context, const char *message);
  void *logContext;
} PumiceDeviceOptions;

/// A spec is "vulkan" for the best GPU, or "vulkan:N". If this is false, opening it says why.
bool pumiceIsAvailable(const char *spec);
/// The options may be NULL.
PumiceStatus pumiceDeviceOpen(const char *spec, const PumiceDeviceOptions *options,
                              PumiceDevice **device);
/// The name is valid for as long as the handle is.
const char *pumiceDeviceGetName(const PumiceDevice *device);
void pumiceDeviceRelease(PumiceDevice *device);

// Tensors on a device. A scope is "global" for a buffer, or "global.texture",
// "global.texture-nhwc" or "global.texture-weight" for an image of a shape [a, b, c, d, 4].

PumiceStatus pumiceTensorCreate(PumiceDevice *device, PumiceType type, const char *scope,
                                PumiceTensor **tensor);
/// A tensor on the same memory. Across scopes it does not share the contents.
PumiceStatus pumiceTensorAlias(const PumiceTensor *tensor, PumiceType type, const char *scope,
                               PumiceTensor **alias);
/// `bytes` must be the size of all elements.
PumiceStatus pumiceTensorWrite(PumiceTensor *tensor, const void *data, size_t bytes);
PumiceStatus pumiceTensorRead(const PumiceTensor *tensor, void *data, size_t bytes);
/// Between any scopes. It does not wait for the device.
PumiceStatus pumiceTensorCopy(PumiceTensor *destination, const PumiceTensor *source);
void pumiceTensorRelease(PumiceTensor *tensor);

// Models: modules that are ready to run. Calls on one model are serialized.

PumiceStatus pumiceModelLoad(PumiceDevice *device, const PumiceModule *module, PumiceModel **model);
/// A model that shares the weights, has a fresh state, and can have a run of its own in flight.
PumiceStatus pumiceModelClone(const PumiceModel *model, PumiceModel **clone);
void pumiceModelRelease(PumiceModel *model);

// Entry points. A module can have several functions, which share the model's weights, state and
// arena. If it has only one, you need none of these calls. Otherwise the model itself has no ports
// and cannot run: use a handle from pumiceModelGetEntry in its place.

size_t pumiceModelCountEntries(const PumiceModel *model);
/// The name is valid for as long as the model is.
PumiceStatus pumiceModelGetEntryName(const PumiceModel *model, size_t index, const char **name);
/// Makes another handle on the same model, whose ports, runs and clones are those of this entry
/// point. Release it with pumiceModelRelease. The model lives until its last handle is released.
PumiceStatus pumiceModelGetEntry(const PumiceModel *model, const char *name, PumiceModel **entry);

// Ports and runs.

/// An input or an output. Its pointers are valid for as long as the model is.
typedef struct PumicePort {
  const char *name;
  /// These two are for the largest shape.
  PumiceType type;
  size_t bytes;
  /// The least of each size. Where that differs from the largest, the size varies from run to run.
  const int64_t *minShape;
} PumicePort;

size_t pumiceModelCountInputs(const PumiceModel *model);
size_t pumiceModelCountOutputs(const PumiceModel *model);
PumiceStatus pumiceModelGetInput(const PumiceModel *model, size_t index, PumicePort *port);
PumiceStatus pumiceModelGetOutput(const PumiceModel *model, size_t index, PumicePort *port);

/// The caller's memory of exactly the input's size, or else, if it is not NULL, a tensor.
typedef struct PumiceInput {
  const void *data;
  size_t bytes;
  const PumiceTensor *tensor;
  /// The shape of `data`, of the port's rank. NULL stands for the largest.
  const int64_t *shape;
} PumiceInput;

/// Likewise. If the shape varies, the elements are dense at the start of `data`, for which the
/// port's `bytes` are always enough. A tensor must have the actual shape.
typedef struct PumiceOutput {
  void *data;
  size_t bytes;
  PumiceTensor *tensor;
  /// If not NULL, it receives the actual shape, of the port's rank.
  int64_t *shape;
} PumiceOutput;

/// Takes an input and an output for each port, in the model's order.
PumiceStatus pumiceModelRun(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                            const PumiceOutput *outputs, size_t outputCount);
/// Starts a run. The outputs' data and shapes must stay valid until the submission is waited for
/// or released.
PumiceStatus pumiceModelSubmit(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                               const PumiceOutput *outputs, size_t outputCount,
                               PumiceSubmission **submission);
/// Returns once the outputs are written.
PumiceStatus pumiceSubmissionWait(PumiceSubmission *submission);
void pumiceSubmissionRelease(PumiceSubmission *submission);

// State: what a module compiled with `state=` keeps on the device between runs. A run that fails,
// such as one that would outgrow the caches, leaves it as it was.

/// Empties the caches, and makes any other state zeros.
PumiceStatus pumiceModelReset(PumiceModel *model);
/// Keeps only the caches' first positions.
PumiceStatus pumiceModelTruncate(PumiceModel *model, size_t length);
/// How many positions the caches hold.
size_t pumiceModelGetLength(const PumiceModel *model);

/// One tensor of a state, in the model's own type and in row-major order. A cache has the rows that
/// it holds.
typedef struct PumiceStateTensor {
  const char *name;
  PumiceType type;
  const void *data;
  size_t bytes;
} PumiceStateTensor;

/// Copies the state to the host. No other thread should run the model meanwhile.
PumiceStatus pumiceModelGetState(PumiceModel *model, PumiceState **state);
size_t pumiceStateCountTensors(const PumiceState *state);
/// An array of that many, which is valid for as long as the state is.
const PumiceStateTensor *pumiceStateGetTensors(const PumiceState *state);
void pumiceStateRelease(PumiceState *state);
/// Replaces the whole state. The caches' lengths follow from the shapes.
PumiceStatus pumiceModelSetState(PumiceModel *model, const PumiceStateTensor *tensors,
                                 size_t count);

// Random numbers, for a model that has random operators. Each run draws new ones.

/// Restarts them. A model that was just loaded or cloned is as after a seed of 0.
PumiceStatus pumiceModelSeed(PumiceModel *model, uint64_t seed);

// Timers. Starting and stopping do not wait for the device.

PumiceStatus pumiceTimerStart(PumiceDevice *device, PumiceTimer **timer);
PumiceStatus pumiceTimerStop(PumiceTimer *timer);
/// Waits until the device has done the work before the stop.
PumiceStatus pumiceTimerGetMicroseconds(const PumiceTimer *timer, double *elapsed);
/// True where the device has no timestamps.
bool pumiceTimerUsesHostClock(const PumiceTimer *timer);
void pumiceTimerRelease(PumiceTimer *timer);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif // PUMICE_H
