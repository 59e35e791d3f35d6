import android.content.Context
import android.graphics.Bitmap
import android.graphics.Canvas
import android.graphics.Color
import android.graphics.ImageDecoder
import android.graphics.Paint
import android.graphics.Rect
import java.io.FileInputStream
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.FileChannel
import org.tensorflow.lite.Interpreter

data class Caption(val text: String, val confidence: Float)

class Captioner(context: Context, asset: String = "captioner.tflite") : AutoCloseable {
    private val interpreter = context.assets.openFd(asset).use { file ->
        val channel = FileInputStream(file.fileDescriptor).channel
        Interpreter(channel.map(FileChannel.MapMode.READ_ONLY, file.startOffset, file.declaredLength))
    }
    private val size = interpreter.getInputTensor(0).shape()[1]

    /** Decodes the photo upright, and at a reduced size. It needs Android 9. */
    fun caption(source: ImageDecoder.Source): Caption {
        val photo = ImageDecoder.decodeBitmap(source) { decoder, info, _ ->
            val shorterSide = minOf(info.size.width, info.size.height)
            decoder.setTargetSampleSize(maxOf(shorterSide / (2 * size), 1))
            decoder.setAllocator(ImageDecoder.ALLOCATOR_SOFTWARE)
        }
        return caption(photo)
    }

    /** [photo] must be upright, which `BitmapFactory` does not make it. */
    @Synchronized
    fun caption(photo: Bitmap): Caption {
        interpreter.runForMultipleInputsOutputs(arrayOf<Any>(pixelsOf(photo)), HashMap<Int, Any>())
        val output = interpreter.getOutputTensor(0).asReadOnlyBuffer()
        val bytes = ByteArray(output.remaining()).also { output.get(it) }
        val text = bytes.filter { it.toInt() != 0 }.toByteArray().decodeToString()
        return Caption(text, interpreter.getOutputTensor(1).asReadOnlyBuffer().getFloat(0))
    }

    @Synchronized
    override fun close() = interpreter.close()

    private fun pixelsOf(photo: Bitmap): ByteBuffer {
        // A canvas cannot draw a hardware bitmap.
        var shrunk = if (photo.config == Bitmap.Config.ARGB_8888) photo else photo.copy(Bitmap.Config.ARGB_8888, false)
        // Android's filter skips pixels when it shrinks by more than half.
        while (maxOf(shrunk.width, shrunk.height) > 2 * size) {
            val (width, height) = maxOf(shrunk.width / 2, size) to maxOf(shrunk.height / 2, size)
            shrunk = Bitmap.createScaledBitmap(shrunk, width, height, true)
        }
        val square = Bitmap.createBitmap(size, size, Bitmap.Config.ARGB_8888)
        val canvas = Canvas(square)
        canvas.drawColor(Color.WHITE)
        canvas.drawBitmap(shrunk, null, Rect(0, 0, size, size), Paint(Paint.FILTER_BITMAP_FLAG))
        val colours = IntArray(size * size).also { square.getPixels(it, 0, size, 0, 0, size, size) }

        // Direct, in native order and rewound: with another buffer, the interpreter can silently copy nothing.
        val pixels = ByteBuffer.allocateDirect(3 * size * size).order(ByteOrder.nativeOrder())
        for (colour in colours) pixels.put((colour shr 16).toByte()).put((colour shr 8).toByte()).put(colour.toByte())
        pixels.rewind()
        return pixels
    }
}
