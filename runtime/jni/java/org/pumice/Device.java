package org.pumice;

import java.io.File;
import java.nio.ByteBuffer;

/** A GPU, which does its work in the order of the calls. Its models and tensors can outlive it. */
public final class Device extends Handle {
  private static final String BEST_GPU = "vulkan";

  private Device(long address) {
    super(address, Native::deviceRelease);
  }

  /** If this is false, opening a device says why. */
  public static boolean isAvailable() {
    try (Loans loans = new Loans()) {
      return Native.isAvailable(loans.lend(BEST_GPU));
    }
  }

  /** Opens the best GPU. Compiled pipelines are kept in the folder, unless that is null. */
  public static Device open(File cacheFolder) {
    return open(cacheFolder, false);
  }

  /** A low priority asks the driver to put other work first, such as drawing the screen. */
  public static Device open(File cacheFolder, boolean isLowPriority) {
    try (Loans loans = new Loans()) {
      long folder = cacheFolder == null ? 0 : loans.lend(cacheFolder.getPath());
      return new Device(Native.deviceOpen(loans.lend(BEST_GPU), folder, isLowPriority));
    }
  }

  public String getName() {
    return query(device -> Native.readText(Native.deviceGetName(device)));
  }

  /** Returns the driver's VkDriverId, or 0 if it has none. */
  public int getDriverId() {
    return query(Native::deviceGetDriverId);
  }

  /** Returns the driver's version, in its vendor's own encoding. */
  public int getDriverVersion() {
    return query(Native::deviceGetDriverVersion);
  }

  public Model load(CompiledModule module) {
    return load(module, null, null);
  }

  public Model load(CompiledModule module, Progress progress) {
    return load(module, null, progress);
  }

  /**
   * Models that share an arena run in turn, and together take the memory of the largest for their
   * intermediate tensors. Either of the last two arguments may be null.
   */
  public Model load(CompiledModule module, Model shareArena, Progress progress) {
    try (Loans loans = new Loans()) {
      long other = shareArena == null ? 0 : loans.lend(shareArena);
      long model = Native.modelLoad(loans.lend(this), loans.lend(module), other, progress);
      return new Model(model, Native.modelCountEntries(model) == 1);
    }
  }

  /** Creates a tensor in a buffer. */
  public Tensor createTensor(Element element, long... shape) {
    return createTensor(element, shape, "global");
  }

  /** pumice.h lists the scopes, such as "global.texture". */
  public Tensor createTensor(Element element, long[] shape, String scope) {
    try (Loans loans = new Loans()) {
      return new Tensor(Native.tensorCreate(
          loans.lend(this), element.ordinal(), shape.length, loans.lend(shape), loans.lend(scope)));
    }
  }

  /**
   * Makes a tensor on a direct buffer's own memory, from its position to its limit. Both must lie
   * on the boundaries of pages, as those of a mapped file do.
   */
  public Tensor importMemory(ByteBuffer memory, Element element, long... shape) {
    try (Loans call = new Loans(); Loans kept = new Loans()) {
      Loans.Span span = kept.lendToWrite("the memory", memory);
      long tensor = Native.tensorImportHostMemory(call.lend(this), element.ordinal(), shape.length,
          call.lend(shape), span.address, span.bytes);
      return new Tensor(tensor, kept);
    }
  }

  /**
   * Makes a tensor on an android.hardware.HardwareBuffer, which can then be closed. pumice.h says
   * which usages and types it needs.
   */
  public Tensor importHardwareBuffer(Object buffer, Element element, long... shape) {
    checkHardwareBuffer(buffer);
    try (Loans loans = new Loans()) {
      return new Tensor(Native.tensorImportHardwareBuffer(
          loans.lend(this), element.ordinal(), shape.length, loans.lend(shape), buffer));
    }
  }

  /** Holds later work back until a sync file is signaled. The descriptor stays yours. */
  public void waitSyncFile(int descriptor) {
    call(device -> Native.deviceWaitSyncFile(device, descriptor));
  }

  /** Returns a sync file that is signaled after the earlier work, or -1 if that is done. */
  public int exportSyncFile() {
    return query(Native::deviceExportSyncFile);
  }

  /** Android's function checks nothing. Reflection lets this package compile without its SDK. */
  private static void checkHardwareBuffer(Object buffer) {
    try {
      Class<?> type = Class.forName("android.hardware.HardwareBuffer");
      if (!type.isInstance(buffer)) {
        throw new PumiceException.BadInput(buffer + " is not a HardwareBuffer");
      }
      if ((Boolean) type.getMethod("isClosed").invoke(buffer)) {
        throw new IllegalStateException("the HardwareBuffer is closed");
      }
    } catch (ReflectiveOperationException error) {
      throw new PumiceException.Unsupported("only Android has hardware buffers");
    }
  }
}
