package org.pumice;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.LinkedHashMap;
import java.util.Map;

/** A compiled model, as {@code pumice compile} writes it. Its models do not need it. */
public final class CompiledModule extends Handle {
  private CompiledModule(long address) {
    super(address, Native::moduleRelease);
  }

  /** The weights stay in the file until a device loads them. */
  public static CompiledModule open(File file) {
    try (Loans loans = new Loans()) {
      return new CompiledModule(Native.moduleOpen(loans.lend(file.getPath())));
    }
  }

  /** Opens a part of a file, such as an asset in an APK. The descriptor can then be closed. */
  public static CompiledModule open(int descriptor, long offset, long length) {
    if (offset < 0 || length < 0) {
      throw new PumiceException.BadInput(
          "a module cannot have " + length + " bytes at the offset " + offset
              + "\n  an asset has a known length only if it is stored uncompressed");
    }
    return new CompiledModule(Native.moduleOpenRange(descriptor, offset, length));
  }

  /** Copies a direct buffer's bytes, from its position to its limit. */
  public static CompiledModule read(ByteBuffer data) {
    try (Loans loans = new Loans()) {
      Loans.Span span = loans.lendToRead("the module's data", data);
      return new CompiledModule(Native.moduleRead(span.address, span.bytes));
    }
  }

  public Map<String, String> getMetadata() {
    return query(module -> {
      Map<String, String> metadata = new LinkedHashMap<>();
      for (int index = 0; index < Native.moduleCountMetadata(module); ++index) {
        long[] fields = Native.moduleGetMetadata(module, index);
        metadata.put(Native.readText(fields[0]), Native.readText(fields[1], fields[2]));
      }
      return metadata;
    });
  }
}
