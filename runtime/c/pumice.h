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
typedef struct PumiceBinding PumiceBinding;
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
  /// You cancelled the run or the load.
  PumiceCancelled,
} PumiceStatus;

/// What this thread's last failure was about. It is valid until the next one.
const char *pumiceGetErrorMessage(void);

/// The library's release, such as "0.1.0".
const char *pumiceGetVersion(void);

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
/// Copies the data. Models do not need that copy, so releasing the module frees it.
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

typedef enum PumiceDeviceFlag {
  /// Asks the driver to put the GPU's other work first, such as drawing the screen.
  PumiceLowPriority = 1,
} PumiceDeviceFlag;

typedef struct PumiceDeviceOptions {
  /// Set it to sizeof(PumiceDeviceOptions), and all fields that you do not use to zero. A library
  /// takes the fields beyond this size for zeros, and refuses a later one that is not zero.
  size_t size;
  /// Where compiled pipelines are kept between launches. If NULL, they are not.
  const char *cacheFolder;
  /// Hears of problems that are no errors, on the thread of the call that meets them.
  void (*log)(void *context, const char *message);
  void *logContext;
  /// The sum of some PumiceDeviceFlag values.
  uint64_t flags;
} PumiceDeviceOptions;

/// A spec is "vulkan" for the best GPU, or "vulkan:N". If this is false, opening it says why.
bool pumiceIsAvailable(const char *spec);
/// The options may be NULL.
PumiceStatus pumiceDeviceOpen(const char *spec, const PumiceDeviceOptions *options,
                              PumiceDevice **device);
/// The name is valid for as long as the handle is.
const char *pumiceDeviceGetName(const PumiceDevice *device);
/// The driver's VkDriverId, or 0 if it has none, and its version in its vendor's own encoding.
uint32_t pumiceDeviceGetDriverId(const PumiceDevice *device);
uint32_t pumiceDeviceGetDriverVersion(const PumiceDevice *device);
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

typedef struct PumiceLoadOptions {
  /// As in PumiceDeviceOptions.
  size_t size;
  /// Is told the share of the load that is done, from 0 to 1, on the calling thread. If it returns
  /// false, the load ends with PumiceCancelled.
  bool (*progress)(void *context, double share);
  void *progressContext;
  /// A model of the same device. All models that share an arena in this way run in turn, and
  /// together take the memory of the largest for their intermediate tensors.
  const PumiceModel *shareArena;
} PumiceLoadOptions;

/// The options may be NULL.
PumiceStatus pumiceModelLoadWithOptions(PumiceDevice *device, const PumiceModule *module,
                                        const PumiceLoadOptions *options, PumiceModel **model);
/// A model that shares the weights, has a fresh state, and can have a run of its own in flight.
PumiceStatus pumiceModelClone(const PumiceModel *model, PumiceModel **clone);
void pumiceModelRelease(PumiceModel *model);

/// Bytes on the device. Each of the models that share weights or an arena counts all that it uses.
typedef struct PumiceMemory {
  uint64_t weights;
  uint64_t arena;
  uint64_t state;
} PumiceMemory;

PumiceStatus pumiceModelGetMemory(const PumiceModel *model, PumiceMemory *memory);
/// Frees the arena until the next run. The weights, the state and any bindings stay.
PumiceStatus pumiceModelReleaseArena(PumiceModel *model);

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
/// Gives the number of which an input's size along this axis must be a multiple. It is usually 1.
PumiceStatus pumiceModelGetInputMultiple(const PumiceModel *model, size_t index, size_t axis,
                                         int64_t *multiple);

/// The caller's memory of exactly the input's size, or else, if it is not NULL, a tensor.
typedef struct PumiceInput {
  const void *data;
  size_t bytes;
  const PumiceTensor *tensor;
  /// The shape of `data`, of the port's rank. NULL stands for the largest.
  const int64_t *shape;
} PumiceInput;

/// Likewise. If the shape varies, the elements are dense at the start of `data`, for which the
/// port's `bytes` are always enough. A tensor must have the actual shape. An output with neither
/// `data`, `bytes` nor `tensor` is left out.
typedef struct PumiceOutput {
  void *data;
  size_t bytes;
  PumiceTensor *tensor;
  /// If not NULL, it receives the actual shape, of the port's rank.
  int64_t *shape;
} PumiceOutput;

/// What the input "NAME.geometry" takes, if NAME was compiled to take camera frames. A field that
/// is 0 has its default, so a struct of zeros stands for the whole frame, upright.
typedef struct PumiceFrameGeometry {
  /// The crop in pixels, before the rotation. By default it goes on to the frame's edges.
  int32_t left, top, width, height;
  /// Clockwise: 0, 90, 180 or 270.
  int32_t rotation;
  /// In bytes. By default, the length of the port's rows.
  int32_t rowStride;
  /// In bytes. By default, the chroma follows the luma as the format says.
  int32_t chromaRowStride, chromaPixelStride, uOffset, vOffset;
  /// How many of the port's bytes the frame fills. By default, all.
  int32_t bytes;
} PumiceFrameGeometry;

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
/// Waits for at most this time, which may be 0. If the run is then over, pumiceSubmissionWait
/// delivers its outputs or its failure without waiting for the device.
PumiceStatus pumiceSubmissionPoll(PumiceSubmission *submission, double seconds, bool *isDone);
/// Stops the run before its next segment, and does not wait. pumiceSubmissionWait then gives
/// PumiceCancelled, and the state is as it was. If the device has the last segment, the run goes
/// on.
PumiceStatus pumiceSubmissionCancel(PumiceSubmission *submission);
void pumiceSubmissionRelease(PumiceSubmission *submission);

// Bindings: inputs and outputs for many runs. Kernels use the buffers among their tensors in place,
// so a run that fails may have changed the outputs.

/// Takes what pumiceModelRun does. The `data` of inputs is read at the start of each run. That, and
/// the outputs' `data` and `shape`, must stay valid for as long as the binding is used.
PumiceStatus pumiceModelBind(PumiceModel *model, const PumiceInput *inputs, size_t inputCount,
                             const PumiceOutput *outputs, size_t outputCount,
                             PumiceBinding **binding);
PumiceStatus pumiceBindingRun(PumiceBinding *binding);
PumiceStatus pumiceBindingSubmit(PumiceBinding *binding, PumiceSubmission **submission);
void pumiceBindingRelease(PumiceBinding *binding);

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

// Foreign memory. An imported tensor has its elements at the start of the memory. When the last
// handle, binding or submission that has the tensor is released, that call waits for the work on
// it. The memory must stay valid until then. A file descriptor stays yours, and can be closed at
// once.

struct AHardwareBuffer;

/// `data` and `bytes` must be multiples of the driver's alignment, which is usually the page size.
PumiceStatus pumiceTensorImportHostMemory(PumiceDevice *device, PumiceType type, void *data,
                                          size_t bytes, PumiceTensor **tensor);
PumiceStatus pumiceTensorImportDmaBuf(PumiceDevice *device, PumiceType type, int file,
                                      uint64_t bytes, PumiceTensor **tensor);
/// Takes a file from vkGetMemoryFdKHR on the same GPU and driver, with the size and the memory type
/// of that allocation, which must not be a dedicated one.
PumiceStatus pumiceTensorImportOpaqueFile(PumiceDevice *device, PumiceType type, int file,
                                          uint64_t bytes, uint32_t memoryType,
                                          PumiceTensor **tensor);
/// A buffer of the format BLOB needs the usage GPU_DATA_BUFFER. Any other needs GPU_SAMPLED_IMAGE
/// and the type uint8[height, width, 4]. It can only be read, and gives RGBA whatever its own
/// format is.
PumiceStatus pumiceTensorImportHardwareBuffer(PumiceDevice *device, PumiceType type,
                                              struct AHardwareBuffer *buffer,
                                              PumiceTensor **tensor);

/// Holds the device's later work back until a sync file is signaled. With -1, it does nothing.
PumiceStatus pumiceDeviceWaitSyncFile(PumiceDevice *device, int file);
/// Gives a sync file that is signaled after the device's earlier work, or -1 if that is done.
PumiceStatus pumiceDeviceExportSyncFile(PumiceDevice *device, int *file);

// A device on your own VkDevice. Cast a VkBuffer, a VkImage or a VkSemaphore to uint64_t.

struct VkDevice_T;
struct VkDeviceCreateInfo;
struct VkInstance_T;
struct VkPhysicalDevice_T;

typedef struct PumiceVulkanDevice {
  /// As in PumiceDeviceOptions.
  size_t size;
  /// vkGetInstanceProcAddr, cast to PFN_vkVoidFunction.
  void (*getInstanceProcAddr)(void);
  struct VkInstance_T *instance;
  struct VkPhysicalDevice_T *physicalDevice;
  struct VkDevice_T *device;
  /// What the VkDevice was created with. Only those features and extensions are used. It is read
  /// during the call alone.
  const struct VkDeviceCreateInfo *createInfo;
  /// If you submit to the queue too, these two are called around each vkQueueSubmit, on any thread.
  void (*lockQueue)(void *context);
  void (*unlockQueue)(void *context);
  void *queueContext;
  /// The apiVersion of your VkApplicationInfo: 1.1 or later.
  uint64_t apiVersion;
  /// A queue that can compute.
  uint32_t queueFamily;
  uint32_t queueIndex;
} PumiceVulkanDevice;

/// Release the device, and all that was made on it, before you destroy the VkDevice.
PumiceStatus pumiceDeviceAdopt(const PumiceVulkanDevice *vulkan, const PumiceDeviceOptions *options,
                               PumiceDevice **device);
/// The buffer needs the usages STORAGE_BUFFER, TRANSFER_SRC and TRANSFER_DST. This and an image
/// must belong to the queue's family, or be shared concurrently.
PumiceStatus pumiceTensorImportVulkanBuffer(PumiceDevice *device, PumiceType type, uint64_t buffer,
                                            uint64_t bytes, PumiceTensor **tensor);
/// The type is [height, width, 4], with elements of the size of the image's four channels. The
/// image is in the layout GENERAL, with the usage TRANSFER_SRC to be read and TRANSFER_DST to be
/// written.
PumiceStatus pumiceTensorImportVulkanImage(PumiceDevice *device, PumiceType type, uint64_t image,
                                           PumiceTensor **tensor);
/// The device's later work waits for the semaphore. `value` is 0 unless that has a timeline.
PumiceStatus pumiceDeviceWaitSemaphore(PumiceDevice *device, uint64_t semaphore, uint64_t value);
/// The semaphore is signaled after the device's earlier work.
PumiceStatus pumiceDeviceSignalSemaphore(PumiceDevice *device, uint64_t semaphore, uint64_t value);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif // PUMICE_H
