// What lib/series/metal/apple_device.mm uses of IOKit, for a syntax check where there is no SDK.
#pragma once

#import <Foundation/Foundation.h>

typedef unsigned mach_port_t;
typedef mach_port_t io_object_t;
typedef io_object_t io_service_t;
#define MACH_PORT_NULL 0
#define IO_OBJECT_NULL ((io_object_t)0)

CFMutableDictionaryRef IOServiceMatching(const char* class_name);
io_service_t IOServiceGetMatchingService(mach_port_t port, CFDictionaryRef matching);
CFTypeRef IORegistryEntryCreateCFProperty(io_object_t entry, CFStringRef key,
                                          CFAllocatorRef allocator, unsigned options);
int IOObjectRelease(io_object_t object);
