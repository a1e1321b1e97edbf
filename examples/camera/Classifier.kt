// Classifies the frames of an Android camera, in the format YUV_420_888. It needs no Android class.
package com.example.camera

import java.io.File
import java.nio.ByteBuffer
import org.pumice.CompiledModule
import org.pumice.Device
import org.pumice.FrameGeometry

/** What an ImageProxy.PlaneProxy has. */
class Plane(val buffer: ByteBuffer, val rowStride: Int, val pixelStride: Int)

/** The module's first input takes frames of "yuv420" with a max_row_stride. */
class Classifier(module: CompiledModule, cacheFolder: File?) : AutoCloseable {
    private val model = Device.open(cacheFolder, true).use { it.load(module) }
    private val frame = model.inputs[0].allocate()
    private val geometry = FrameGeometry()
    private val scores = model.outputs[0].allocate()
    private val binding = model.bind(
        mapOf(model.inputs[0].name to frame, model.inputs[1].name to geometry),
        mapOf(model.outputs[0].name to scores),
    )

    /** Returns the best class for the square in the middle of the frame. */
    fun classify(planes: List<Plane>, width: Int, height: Int, rotation: Int): Int {
        frame.clear()
        val (_, u, v) = planes.map { plane -> frame.position().also { frame.put(plane.buffer.duplicate()) } }
        val side = minOf(width, height)
        geometry.rowStride(planes[0].rowStride)
            .chroma(planes[1].rowStride, planes[1].pixelStride, u, v)
            .crop((width - side) / 2, (height - side) / 2, side, side)
            .rotation(rotation)
        binding.run()
        val floats = scores.asFloatBuffer()
        return (0 until floats.limit()).maxBy { floats[it] }
    }

    /** For onStop and onTrimMemory. The next frame allocates the arena again. */
    fun rest() = model.releaseArena()

    override fun close() {
        binding.close()
        model.close()
    }
}
