import ImageIO
import TensorFlowLite
import UIKit

struct Caption {
    let text: String
    let confidence: Float
}

actor Captioner {
    struct UnreadablePhoto: Error {}

    private let interpreter: Interpreter
    private let size: Int

    init(modelPath: String) throws {
        var options = Interpreter.Options()
        options.isXNNPackEnabled = true
        let interpreter = try Interpreter(modelPath: modelPath, options: options)
        try interpreter.allocateTensors()
        self.size = try interpreter.input(at: 0).shape.dimensions[1]
        self.interpreter = interpreter
    }

    /// Decodes the photo upright, and at a reduced size.
    func caption(contentsOf url: URL) throws -> Caption {
        let options: [CFString: Any] = [
            kCGImageSourceCreateThumbnailFromImageAlways: true,
            kCGImageSourceCreateThumbnailWithTransform: true,
            kCGImageSourceThumbnailMaxPixelSize: 4 * size,
        ]
        guard let source = CGImageSourceCreateWithURL(url as CFURL, nil),
            let photo = CGImageSourceCreateThumbnailAtIndex(source, 0, options as CFDictionary)
        else { throw UnreadablePhoto() }
        return try caption(UIImage(cgImage: photo))
    }

    func caption(_ photo: UIImage) throws -> Caption {
        try interpreter.copy(pixels(of: photo), toInputAt: 0)
        try interpreter.invoke()
        let bytes = try interpreter.output(at: 0).data.filter { $0 != 0 }
        let confidence = try interpreter.output(at: 1).data.withUnsafeBytes { $0.loadUnaligned(as: Float.self) }
        return Caption(text: String(decoding: bytes, as: UTF8.self), confidence: confidence)
    }

    private func pixels(of photo: UIImage) throws -> Data {
        guard photo.size.width > 0, photo.size.height > 0,
            let context = CGContext(
                data: nil, width: size, height: size, bitsPerComponent: 8, bytesPerRow: 4 * size,
                space: CGColorSpaceCreateDeviceRGB(), bitmapInfo: CGImageAlphaInfo.noneSkipLast.rawValue),
            let address = context.data
        else { throw UnreadablePhoto() }

        let square = CGRect(x: 0, y: 0, width: size, height: size)
        context.setFillColor(UIColor.white.cgColor)
        context.fill(square)
        context.interpolationQuality = .high
        context.translateBy(x: 0, y: square.height)  // UIKit's y runs down
        context.scaleBy(x: 1, y: -1)
        UIGraphicsPushContext(context)
        photo.draw(in: square)  // which also turns it upright
        UIGraphicsPopContext()

        let rgbx = withExtendedLifetime(context) { Data(bytes: address, count: 4 * size * size) }
        return Data(rgbx.enumerated().filter { $0.offset % 4 != 3 }.map { $0.element })
    }
}
