// Implements org.pumice.Native with pumice.h. Handles and pointers cross as longs, and a struct as
// an array of its fields. The Java classes check them, and keep what they point to alive.

#include "pumice.h"

#include <dlfcn.h>
#include <jni.h>
#include <stdlib.h>
#include <string.h>

/// Defines a static method of org.pumice.Native, whose body can use `env` and `owner`.
#define NATIVE(Result, name, ...)                                                                  \
  JNIEXPORT Result JNICALL Java_org_pumice_Native_##name(JNIEnv *env, jclass owner, ##__VA_ARGS__)

/// Returns whether a call succeeded. Otherwise Java throws once the native method returns.
#define CHECK(call) check(env, owner, call)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/// How many longs describe an input or an output, and how many a tensor of a state.
enum { PortFields = 4, StateFields = 6 };

static void *toPointer(jlong address) { return (void *)(uintptr_t)address; }

static jlong toAddress(const void *pointer) { return (jlong)(uintptr_t)pointer; }

static void throwFailure(JNIEnv *env, jclass owner, PumiceStatus status, const char *message) {
  // An exception from a callback is the cause of the failure, and says more.
  if ((*env)->ExceptionCheck(env))
    return;
  jmethodID fail = (*env)->GetStaticMethodID(env, owner, "fail", "(IJ)V");
  if (fail)
    (*env)->CallStaticVoidMethod(env, owner, fail, (jint)status, toAddress(message));
}

static bool check(JNIEnv *env, jclass owner, PumiceStatus status) {
  if (status != PumiceOk)
    throwFailure(env, owner, status, pumiceGetErrorMessage());
  return status == PumiceOk;
}

static jlongArray toArray(JNIEnv *env, const jlong *fields, size_t count) {
  jlongArray array = (*env)->NewLongArray(env, (jsize)count);
  if (array)
    (*env)->SetLongArrayRegion(env, array, 0, (jsize)count, fields);
  return array;
}

static PumiceType toType(jlong element, jlong rank, jlong shape) {
  return (PumiceType){(PumiceElement)element, (size_t)rank, toPointer(shape)};
}

/// Allocates an array that may be empty. If that fails, Java throws.
static void *allocate(JNIEnv *env, jclass owner, size_t count, size_t size) {
  void *array = calloc(count + 1, size);
  if (!array)
    throwFailure(env, owner, PumiceOutOfMemory, "out of memory");
  return array;
}

// Memory.

NATIVE(jlong, addressOf, jobject buffer) {
  // An empty buffer may have no address, but to pumice.h a NULL means that an output is left out.
  static char nothing;
  if ((*env)->GetDirectBufferCapacity(env, buffer) == 0)
    return toAddress(&nothing);
  return toAddress((*env)->GetDirectBufferAddress(env, buffer));
}

NATIVE(jlong, textLength, jlong text) { return (jlong)strlen(toPointer(text)); }

NATIVE(void, copy, jlong to, jlong from, jlong bytes) {
  if (bytes != 0)
    memcpy(toPointer(to), toPointer(from), (size_t)bytes);
}

NATIVE(jlong, getVersion) { return toAddress(pumiceGetVersion()); }

// Modules.

NATIVE(jlong, moduleOpen, jlong path) {
  PumiceModule *module = NULL;
  CHECK(pumiceModuleOpen(toPointer(path), &module));
  return toAddress(module);
}

NATIVE(jlong, moduleOpenRange, jint file, jlong offset, jlong bytes) {
  PumiceModule *module = NULL;
  CHECK(pumiceModuleOpenRange(file, (uint64_t)offset, (size_t)bytes, &module));
  return toAddress(module);
}

NATIVE(jlong, moduleRead, jlong data, jlong bytes) {
  PumiceModule *module = NULL;
  CHECK(pumiceModuleRead(toPointer(data), (size_t)bytes, &module));
  return toAddress(module);
}

NATIVE(void, moduleRelease, jlong module) { pumiceModuleRelease(toPointer(module)); }

NATIVE(jint, moduleCountMetadata, jlong module) {
  return (jint)pumiceModuleCountMetadata(toPointer(module));
}

NATIVE(jlongArray, moduleGetMetadata, jlong module, jint index) {
  PumiceProperty property;
  if (!CHECK(pumiceModuleGetMetadata(toPointer(module), (size_t)index, &property)))
    return NULL;
  jlong fields[] = {toAddress(property.key), toAddress(property.value), (jlong)property.bytes};
  return toArray(env, fields, COUNT(fields));
}

// Devices.

NATIVE(jboolean, isAvailable, jlong spec) { return pumiceIsAvailable(toPointer(spec)); }

NATIVE(jlong, deviceOpen, jlong spec, jlong cacheFolder, jboolean isLowPriority) {
  PumiceDeviceOptions options = {.size = sizeof(options),
                                 .cacheFolder = toPointer(cacheFolder),
                                 .flags = isLowPriority ? PumiceLowPriority : 0};
  PumiceDevice *device = NULL;
  CHECK(pumiceDeviceOpen(toPointer(spec), &options, &device));
  return toAddress(device);
}

NATIVE(jlong, deviceGetName, jlong device) {
  return toAddress(pumiceDeviceGetName(toPointer(device)));
}

NATIVE(jint, deviceGetDriverId, jlong device) {
  return (jint)pumiceDeviceGetDriverId(toPointer(device));
}

NATIVE(jint, deviceGetDriverVersion, jlong device) {
  return (jint)pumiceDeviceGetDriverVersion(toPointer(device));
}

NATIVE(void, deviceWaitSyncFile, jlong device, jint file) {
  CHECK(pumiceDeviceWaitSyncFile(toPointer(device), file));
}

NATIVE(jint, deviceExportSyncFile, jlong device) {
  int file = -1;
  CHECK(pumiceDeviceExportSyncFile(toPointer(device), &file));
  return file;
}

NATIVE(void, deviceRelease, jlong device) { pumiceDeviceRelease(toPointer(device)); }

// Tensors.

NATIVE(jlong, tensorCreate, jlong device, jint element, jint rank, jlong shape, jlong scope) {
  PumiceTensor *tensor = NULL;
  CHECK(pumiceTensorCreate(toPointer(device), toType(element, rank, shape), toPointer(scope),
                           &tensor));
  return toAddress(tensor);
}

NATIVE(jlong, tensorImportHostMemory, jlong device, jint element, jint rank, jlong shape,
       jlong data, jlong bytes) {
  PumiceTensor *tensor = NULL;
  CHECK(pumiceTensorImportHostMemory(toPointer(device), toType(element, rank, shape),
                                     toPointer(data), (size_t)bytes, &tensor));
  return toAddress(tensor);
}

NATIVE(jlong, tensorImportHardwareBuffer, jlong device, jint element, jint rank, jlong shape,
       jobject buffer) {
  // The function is looked up, so that this file is the same for Android and for other systems.
  void *android = dlopen("libandroid.so", RTLD_NOW);
  struct AHardwareBuffer *(*unwrap)(JNIEnv *, jobject) =
      android ? dlsym(android, "AHardwareBuffer_fromHardwareBuffer") : NULL;
  PumiceTensor *tensor = NULL;
  if (unwrap)
    CHECK(pumiceTensorImportHardwareBuffer(toPointer(device), toType(element, rank, shape),
                                           unwrap(env, buffer), &tensor));
  else
    throwFailure(env, owner, PumiceUnsupported, "libandroid.so has no hardware buffers");
  if (android)
    dlclose(android);
  return toAddress(tensor);
}

NATIVE(void, tensorWrite, jlong tensor, jlong data, jlong bytes) {
  CHECK(pumiceTensorWrite(toPointer(tensor), toPointer(data), (size_t)bytes));
}

NATIVE(void, tensorRead, jlong tensor, jlong data, jlong bytes) {
  CHECK(pumiceTensorRead(toPointer(tensor), toPointer(data), (size_t)bytes));
}

NATIVE(void, tensorCopy, jlong destination, jlong source) {
  CHECK(pumiceTensorCopy(toPointer(destination), toPointer(source)));
}

NATIVE(void, tensorRelease, jlong tensor) { pumiceTensorRelease(toPointer(tensor)); }

// Models.

typedef struct Listener {
  JNIEnv *env;
  jobject progress;
  jmethodID report;
} Listener;

/// An exception cancels the load, and stays pending until the load has returned.
static bool reportProgress(void *context, double share) {
  const Listener *listener = context;
  JNIEnv *env = listener->env;
  if ((*env)->ExceptionCheck(env))
    return false;
  jboolean goesOn = (*env)->CallBooleanMethod(env, listener->progress, listener->report, share);
  return !(*env)->ExceptionCheck(env) && goesOn;
}

NATIVE(jlong, modelLoad, jlong device, jlong module, jlong shareArena, jobject progress) {
  PumiceLoadOptions options = {.size = sizeof(options), .shareArena = toPointer(shareArena)};
  Listener listener = {env, progress, NULL};
  if (progress) {
    jclass type = (*env)->FindClass(env, "org/pumice/Progress");
    listener.report = type ? (*env)->GetMethodID(env, type, "report", "(D)Z") : NULL;
    if (!listener.report)
      return 0;
    options.progress = reportProgress;
    options.progressContext = &listener;
  }
  PumiceModel *model = NULL;
  CHECK(pumiceModelLoadWithOptions(toPointer(device), toPointer(module), &options, &model));
  return toAddress(model);
}

NATIVE(jlong, modelClone, jlong model) {
  PumiceModel *clone = NULL;
  CHECK(pumiceModelClone(toPointer(model), &clone));
  return toAddress(clone);
}

NATIVE(void, modelRelease, jlong model) { pumiceModelRelease(toPointer(model)); }

NATIVE(jlongArray, modelGetMemory, jlong model) {
  PumiceMemory memory;
  if (!CHECK(pumiceModelGetMemory(toPointer(model), &memory)))
    return NULL;
  jlong fields[] = {(jlong)memory.weights, (jlong)memory.arena, (jlong)memory.state};
  return toArray(env, fields, COUNT(fields));
}

NATIVE(void, modelReleaseArena, jlong model) { CHECK(pumiceModelReleaseArena(toPointer(model))); }

NATIVE(jint, modelCountEntries, jlong model) {
  return (jint)pumiceModelCountEntries(toPointer(model));
}

NATIVE(jlong, modelGetEntryName, jlong model, jint index) {
  const char *name = NULL;
  CHECK(pumiceModelGetEntryName(toPointer(model), (size_t)index, &name));
  return toAddress(name);
}

NATIVE(jlong, modelGetEntry, jlong model, jlong name) {
  PumiceModel *entry = NULL;
  CHECK(pumiceModelGetEntry(toPointer(model), toPointer(name), &entry));
  return toAddress(entry);
}

NATIVE(jint, modelCountPorts, jlong model, jboolean isInput) {
  return (jint)(isInput ? pumiceModelCountInputs : pumiceModelCountOutputs)(toPointer(model));
}

NATIVE(jlongArray, modelGetPort, jlong model, jboolean isInput, jint index) {
  PumicePort port;
  if (!CHECK((isInput ? pumiceModelGetInput : pumiceModelGetOutput)(toPointer(model), (size_t)index,
                                                                    &port)))
    return NULL;
  jlong fields[] = {toAddress(port.name),       port.type.element,        (jlong)port.type.rank,
                    toAddress(port.type.shape), toAddress(port.minShape), (jlong)port.bytes};
  return toArray(env, fields, COUNT(fields));
}

// Runs.

typedef struct Ports {
  PumiceInput *inputs;
  PumiceOutput *outputs;
  size_t inputCount, outputCount;
} Ports;

/// Returns false if Java is to throw. Either way, the caller frees the ports.
static bool readPorts(JNIEnv *env, jclass owner, jlongArray inputs, jlongArray outputs,
                      Ports *ports) {
  *ports = (Ports){.inputCount = (size_t)(*env)->GetArrayLength(env, inputs) / PortFields,
                   .outputCount = (size_t)(*env)->GetArrayLength(env, outputs) / PortFields};
  ports->inputs = allocate(env, owner, ports->inputCount, sizeof(PumiceInput));
  ports->outputs = allocate(env, owner, ports->outputCount, sizeof(PumiceOutput));
  if (!ports->inputs || !ports->outputs)
    return false;
  jlong fields[PortFields];
  for (size_t index = 0; index < ports->inputCount; ++index) {
    (*env)->GetLongArrayRegion(env, inputs, (jsize)(index * PortFields), PortFields, fields);
    ports->inputs[index] = (PumiceInput){toPointer(fields[0]), (size_t)fields[1],
                                         toPointer(fields[2]), toPointer(fields[3])};
  }
  for (size_t index = 0; index < ports->outputCount; ++index) {
    (*env)->GetLongArrayRegion(env, outputs, (jsize)(index * PortFields), PortFields, fields);
    ports->outputs[index] = (PumiceOutput){toPointer(fields[0]), (size_t)fields[1],
                                           toPointer(fields[2]), toPointer(fields[3])};
  }
  return true;
}

static void freePorts(const Ports *ports) {
  free(ports->inputs);
  free(ports->outputs);
}

NATIVE(void, modelRun, jlong model, jlongArray inputs, jlongArray outputs) {
  Ports ports;
  if (readPorts(env, owner, inputs, outputs, &ports))
    CHECK(pumiceModelRun(toPointer(model), ports.inputs, ports.inputCount, ports.outputs,
                         ports.outputCount));
  freePorts(&ports);
}

NATIVE(jlong, modelSubmit, jlong model, jlongArray inputs, jlongArray outputs) {
  Ports ports;
  PumiceSubmission *submission = NULL;
  if (readPorts(env, owner, inputs, outputs, &ports))
    CHECK(pumiceModelSubmit(toPointer(model), ports.inputs, ports.inputCount, ports.outputs,
                            ports.outputCount, &submission));
  freePorts(&ports);
  return toAddress(submission);
}

NATIVE(jlong, modelBind, jlong model, jlongArray inputs, jlongArray outputs) {
  Ports ports;
  PumiceBinding *binding = NULL;
  if (readPorts(env, owner, inputs, outputs, &ports))
    CHECK(pumiceModelBind(toPointer(model), ports.inputs, ports.inputCount, ports.outputs,
                          ports.outputCount, &binding));
  freePorts(&ports);
  return toAddress(binding);
}

NATIVE(void, bindingRun, jlong binding) { CHECK(pumiceBindingRun(toPointer(binding))); }

NATIVE(jlong, bindingSubmit, jlong binding) {
  PumiceSubmission *submission = NULL;
  CHECK(pumiceBindingSubmit(toPointer(binding), &submission));
  return toAddress(submission);
}

NATIVE(void, bindingRelease, jlong binding) { pumiceBindingRelease(toPointer(binding)); }

NATIVE(void, submissionWait, jlong submission) {
  CHECK(pumiceSubmissionWait(toPointer(submission)));
}

NATIVE(jboolean, submissionPoll, jlong submission, jdouble seconds) {
  bool isDone = false;
  CHECK(pumiceSubmissionPoll(toPointer(submission), seconds, &isDone));
  return isDone;
}

NATIVE(void, submissionCancel, jlong submission) {
  CHECK(pumiceSubmissionCancel(toPointer(submission)));
}

NATIVE(void, submissionRelease, jlong submission) {
  pumiceSubmissionRelease(toPointer(submission));
}

// State and random numbers.

NATIVE(void, modelReset, jlong model) { CHECK(pumiceModelReset(toPointer(model))); }

NATIVE(void, modelTruncate, jlong model, jlong length) {
  CHECK(pumiceModelTruncate(toPointer(model), (size_t)length));
}

NATIVE(jlong, modelGetLength, jlong model) { return (jlong)pumiceModelGetLength(toPointer(model)); }

NATIVE(void, modelSeed, jlong model, jlong seed) {
  CHECK(pumiceModelSeed(toPointer(model), (uint64_t)seed));
}

NATIVE(jlong, modelGetState, jlong model) {
  PumiceState *state = NULL;
  CHECK(pumiceModelGetState(toPointer(model), &state));
  return toAddress(state);
}

NATIVE(jint, stateCountTensors, jlong state) {
  return (jint)pumiceStateCountTensors(toPointer(state));
}

NATIVE(jlongArray, stateGetTensor, jlong state, jint index) {
  PumiceStateTensor tensor = pumiceStateGetTensors(toPointer(state))[index];
  jlong fields[StateFields] = {toAddress(tensor.name),  tensor.type.element,
                               (jlong)tensor.type.rank, toAddress(tensor.type.shape),
                               toAddress(tensor.data),  (jlong)tensor.bytes};
  return toArray(env, fields, StateFields);
}

NATIVE(void, stateRelease, jlong state) { pumiceStateRelease(toPointer(state)); }

NATIVE(void, modelSetState, jlong model, jlongArray state) {
  size_t count = (size_t)(*env)->GetArrayLength(env, state) / StateFields;
  PumiceStateTensor *tensors = allocate(env, owner, count, sizeof(PumiceStateTensor));
  if (!tensors)
    return;
  for (size_t index = 0; index < count; ++index) {
    jlong fields[StateFields];
    (*env)->GetLongArrayRegion(env, state, (jsize)(index * StateFields), StateFields, fields);
    tensors[index] =
        (PumiceStateTensor){toPointer(fields[0]), toType(fields[1], fields[2], fields[3]),
                            toPointer(fields[4]), (size_t)fields[5]};
  }
  CHECK(pumiceModelSetState(toPointer(model), tensors, count));
  free(tensors);
}
