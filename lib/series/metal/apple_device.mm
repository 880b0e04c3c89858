// The only file that speaks to Apple's frameworks. It is compiled with ARC.

#import <Foundation/Foundation.h>
#import <IOKit/IOKitLib.h>
#import <Metal/Metal.h>

#include "base/error.hpp"
#include "kernels/metal/embedded.hpp"
#include "series/metal/device.hpp"

namespace moebench::metal {
namespace {

std::string text_of(NSString* text) {
  const char* letters = text.UTF8String;
  return letters != nullptr ? letters : "unknown";
}

[[noreturn]] void fail(const std::string& action, NSError* error) {
  throw RunError("Metal could not {}: {}", action, text_of(error.localizedDescription));
}

/// Metal does not tell; the driver's registry entry does.
std::optional<int> gpu_cores() {
  // The null port is the default one, whose name changed in macOS 12. The call consumes the match.
  const io_service_t gpu =
      IOServiceGetMatchingService(MACH_PORT_NULL, IOServiceMatching("AGXAccelerator"));
  if (gpu == IO_OBJECT_NULL) return std::nullopt;
  id count = CFBridgingRelease(
      IORegistryEntryCreateCFProperty(gpu, CFSTR("gpu-core-count"), kCFAllocatorDefault, 0));
  IOObjectRelease(gpu);
  if (![count isKindOfClass:[NSNumber class]]) return std::nullopt;
  return static_cast<NSNumber*>(count).intValue;
}

/// The same language and safe maths as the precompiled shaders have.
MTLCompileOptions* compile_options() {
  MTLCompileOptions* options = [MTLCompileOptions new];
  options.languageVersion = MTLLanguageVersion2_4;
  // macOS 15 calls this MTLMathModeSafe with precise functions, and maps it to them. The old name
  // works with every SDK.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"
  options.fastMathEnabled = NO;
#pragma clang diagnostic pop
  return options;
}

struct AppleBuffer final : Buffer {
  explicit AppleBuffer(id<MTLBuffer> made) : buffer(made) {}
  std::span<std::byte> bytes() override {
    return {static_cast<std::byte*>([buffer contents]), buffer.length};
  }
  id<MTLBuffer> buffer;
};

struct ApplePipeline final : Pipeline {
  explicit ApplePipeline(id<MTLComputePipelineState> made) : state(made) {}
  std::size_t simd_width() const override { return state.threadExecutionWidth; }
  std::size_t most_threads() const override { return state.maxTotalThreadsPerThreadgroup; }
  id<MTLComputePipelineState> state;
};

class AppleLibrary final : public Library {
 public:
  explicit AppleLibrary(id<MTLLibrary> library) : library_(library) {}

  std::unique_ptr<Pipeline> pipeline(const std::string& kernel) override {
    @autoreleasepool {
      id<MTLFunction> function = [library_ newFunctionWithName:@(kernel.c_str())];
      if (function == nil) throw RunError("the Metal library has no kernel {}", kernel);
      NSError* error = nil;
      id<MTLComputePipelineState> state =
          [library_.device newComputePipelineStateWithFunction:function error:&error];
      if (state == nil) fail("build the kernel " + kernel, error);
      return std::make_unique<ApplePipeline>(state);
    }
  }

 private:
  id<MTLLibrary> library_;
};

void encode(id<MTLComputeCommandEncoder> encoder, const Dispatch& dispatch) {
  [encoder setComputePipelineState:static_cast<const ApplePipeline*>(dispatch.pipeline)->state];
  [encoder setBytes:dispatch.arguments.data() length:dispatch.arguments.size() atIndex:0];
  for (const Binding& binding : dispatch.bindings) {
    [encoder setBuffer:static_cast<AppleBuffer*>(binding.buffer)->buffer
                offset:binding.offset_bytes
               atIndex:binding.index];
  }
  const Grid& grid = dispatch.grid;
  if (grid.group_bytes > 0) [encoder setThreadgroupMemoryLength:grid.group_bytes atIndex:0];
  [encoder dispatchThreadgroups:MTLSizeMake(grid.groups, 1, 1)
          threadsPerThreadgroup:MTLSizeMake(grid.threads, 1, 1)];
}

class AppleDevice final : public Device {
 public:
  explicit AppleDevice(id<MTLDevice> device)
      : device_(device),
        queue_([device newCommandQueue]),
        info_{text_of(device.name), gpu_cores(), device.maxBufferLength} {
    if (queue_ == nil) fail("make a command queue", nil);
  }

  DeviceInfo info() const override { return info_; }
  std::string_view metallib() const override { return shader::metallib(); }

  std::unique_ptr<Buffer> allocate(std::size_t bytes) override {
    id<MTLBuffer> buffer = [device_ newBufferWithLength:bytes options:MTLResourceStorageModeShared];
    if (buffer == nil)
      throw RunError("the GPU has no room for {} bytes; use a smaller shape", bytes);
    return std::make_unique<AppleBuffer>(buffer);
  }

  std::unique_ptr<Library> load(std::string_view metallib) override {
    @autoreleasepool {
      // The default destructor makes a copy.
      dispatch_data_t data = dispatch_data_create(metallib.data(), metallib.size(), nullptr,
                                                  DISPATCH_DATA_DESTRUCTOR_DEFAULT);
      NSError* error = nil;
      id<MTLLibrary> library = [device_ newLibraryWithData:data error:&error];
      if (library == nil) fail("load the precompiled shaders", error);
      return std::make_unique<AppleLibrary>(library);
    }
  }

  std::unique_ptr<Library> compile(const std::string& source) override {
    @autoreleasepool {
      NSError* error = nil;
      id<MTLLibrary> library = [device_ newLibraryWithSource:@(source.c_str())
                                                     options:compile_options()
                                                       error:&error];
      // Warnings set the error too, so only a missing library is a failure.
      if (library == nil) fail("compile the shaders", error);
      return std::make_unique<AppleLibrary>(library);
    }
  }

  double run(std::span<const Dispatch> dispatches) override {
    @autoreleasepool {
      id<MTLCommandBuffer> commands = [queue_ commandBuffer];
      // An encoder is serial unless asked otherwise.
      id<MTLComputeCommandEncoder> encoder = [commands computeCommandEncoder];
      if (encoder == nil) fail("start a command buffer", nil);
      for (const Dispatch& dispatch : dispatches) encode(encoder, dispatch);
      [encoder endEncoding];
      [commands commit];
      [commands waitUntilCompleted];
      if (commands.status != MTLCommandBufferStatusCompleted) fail("run a kernel", commands.error);
      return commands.GPUEndTime - commands.GPUStartTime;
    }
  }

 private:
  id<MTLDevice> device_;
  id<MTLCommandQueue> queue_;
  DeviceInfo info_;
};

}  // namespace

Found find_device() {
  @autoreleasepool {
    // Unlike the default device, the list is also there for a login over ssh or a batch job.
    NSArray<id<MTLDevice>>* devices = MTLCopyAllDevices();
    for (id<MTLDevice> device in devices) {
      // M1 or later, whose SIMD groups have 32 threads and can reduce.
      if ([device supportsFamily:MTLGPUFamilyApple7])
        return {std::make_unique<AppleDevice>(device)};
    }
    if (devices.count == 0) return {.reason = "Metal finds no GPU on this Mac"};
    return {.reason = why_unfit(text_of(devices.firstObject.name))};
  }
}

}  // namespace moebench::metal
