package org.pumice;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;

/**
 * The functions of pumice.h, with handles and pointers as longs. Native.c says what the arrays
 * hold. Nothing here checks an address, so the caller takes each one from a {@link Loans}.
 */
final class Native {
  static {
    System.loadLibrary("pumice_jni");
  }

  private Native() {}

  /** Native.c calls this for each status that is a failure. */
  static void fail(int status, long message) {
    throw PumiceException.of(status, readText(message));
  }

  /** Copies the library's memory into a new direct buffer. */
  static ByteBuffer readBytes(long address, long bytes) {
    ByteBuffer buffer = Pumice.allocate(bytes);
    copy(addressOf(buffer), address, bytes);
    return buffer;
  }

  static long[] readLongs(long address, long count) {
    long[] longs = new long[(int) count];
    readBytes(address, count * Long.BYTES).asLongBuffer().get(longs);
    return longs;
  }

  /** JNI's own strings will not do, because their encoding is not quite UTF-8. */
  static String readText(long address, long bytes) {
    return UTF_8.decode(readBytes(address, bytes)).toString();
  }

  static String readText(long address) {
    return readText(address, textLength(address));
  }

  static native long addressOf(ByteBuffer buffer);
  static native long textLength(long text);
  static native void copy(long to, long from, long bytes);
  static native long getVersion();

  static native long moduleOpen(long path);
  static native long moduleOpenRange(int file, long offset, long bytes);
  static native long moduleRead(long data, long bytes);
  static native void moduleRelease(long module);
  static native int moduleCountMetadata(long module);
  static native long[] moduleGetMetadata(long module, int index);

  static native boolean isAvailable(long spec);
  static native long deviceOpen(long spec, long cacheFolder, boolean isLowPriority);
  static native long deviceGetName(long device);
  static native int deviceGetDriverId(long device);
  static native int deviceGetDriverVersion(long device);
  static native void deviceWaitSyncFile(long device, int file);
  static native int deviceExportSyncFile(long device);
  static native void deviceRelease(long device);

  static native long tensorCreate(long device, int element, int rank, long shape, long scope);
  static native long tensorImportHostMemory(
      long device, int element, int rank, long shape, long data, long bytes);
  static native long tensorImportHardwareBuffer(
      long device, int element, int rank, long shape, Object buffer);
  static native void tensorWrite(long tensor, long data, long bytes);
  static native void tensorRead(long tensor, long data, long bytes);
  static native void tensorCopy(long destination, long source);
  static native void tensorRelease(long tensor);

  static native long modelLoad(long device, long module, long shareArena, Progress progress);
  static native long modelClone(long model);
  static native void modelRelease(long model);
  static native long[] modelGetMemory(long model);
  static native void modelReleaseArena(long model);
  static native int modelCountEntries(long model);
  static native long modelGetEntryName(long model, int index);
  static native long modelGetEntry(long model, long name);
  static native int modelCountPorts(long model, boolean isInput);
  static native long[] modelGetPort(long model, boolean isInput, int index);

  static native void modelRun(long model, long[] inputs, long[] outputs);
  static native long modelSubmit(long model, long[] inputs, long[] outputs);
  static native long modelBind(long model, long[] inputs, long[] outputs);
  static native void bindingRun(long binding);
  static native long bindingSubmit(long binding);
  static native void bindingRelease(long binding);
  static native void submissionWait(long submission);
  static native boolean submissionPoll(long submission, double seconds);
  static native void submissionCancel(long submission);
  static native void submissionRelease(long submission);

  static native void modelReset(long model);
  static native void modelTruncate(long model, long length);
  static native long modelGetLength(long model);
  static native void modelSeed(long model, long seed);
  static native long modelGetState(long model);
  static native int stateCountTensors(long state);
  static native long[] stateGetTensor(long state, int index);
  static native void stateRelease(long state);
  static native void modelSetState(long model, long[] state);
}
