// What lib/series/metal/apple_device.mm uses of Foundation, Core Foundation and libdispatch, for a
// syntax check where there is no SDK.
#pragma once

#include <stddef.h>

#define nil nullptr
#define NO __objc_no
typedef bool BOOL;
typedef long NSInteger;
typedef unsigned long NSUInteger;

@protocol NSObject
+ (Class)class;
- (BOOL)isKindOfClass:(Class)kind;
@end

__attribute__((objc_root_class))
@interface NSObject<NSObject>
+ (instancetype)new;
@end

@interface NSString : NSObject
+ (instancetype)stringWithUTF8String:(const char*)text;
@property(readonly) const char* UTF8String;
@end

@interface NSNumber : NSObject
@property(readonly) int intValue;
@end

@interface NSError : NSObject
@property(readonly) NSString* localizedDescription;
@end

struct NSFastEnumerationState;

@interface NSArray<Element> : NSObject
@property(readonly) NSUInteger count;
@property(readonly) Element firstObject;
- (NSUInteger)countByEnumeratingWithState:(NSFastEnumerationState*)state
                                  objects:(id __unsafe_unretained[])objects
                                    count:(NSUInteger)count;
@end

typedef const void* CFTypeRef;
typedef const struct CFString* CFStringRef;
typedef const struct CFAllocator* CFAllocatorRef;
typedef struct CFDictionary* CFMutableDictionaryRef;
typedef const struct CFDictionary* CFDictionaryRef;
extern const CFAllocatorRef kCFAllocatorDefault;
CFStringRef constant_string(const char* text);
#define CFSTR(text) constant_string("" text "")
id CFBridgingRelease(CFTypeRef __attribute__((cf_consumed)) object);

@protocol OS_dispatch_data;
@protocol OS_dispatch_queue;
typedef NSObject<OS_dispatch_data>* dispatch_data_t;
typedef NSObject<OS_dispatch_queue>* dispatch_queue_t;
#define DISPATCH_DATA_DESTRUCTOR_DEFAULT NULL
dispatch_data_t dispatch_data_create(const void* bytes, size_t size, dispatch_queue_t queue,
                                     void (^destructor)(void));
