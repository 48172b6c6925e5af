/* A CUDA driver whose device is ordinary memory. It is compiled against NVIDIA's cuda.h, which fixes each symbol's
 * name, its types and the constants. As on a GPU, work on a stream is done only when somebody waits for it. */
#include <cuda.h>
#include <string.h>

typedef struct { void *to; const void *from; size_t size; CUhostFn kernel; } Step;
struct CUgraph_st { int count; Step steps[64]; };
struct CUgraphExec_st { struct CUgraph_st work; };
struct CUstream_st { struct CUgraph_st queued, *capture; };

int alive, allocations, replays, no_device;
static __thread CUcontext current;

#define REQUIRE(condition) if (!(condition)) return CUDA_ERROR_INVALID_VALUE
#define ATTACHED if (!current) return CUDA_ERROR_INVALID_CONTEXT

static void *make(size_t size) { alive++; allocations++; return calloc(1, size); }
static CUresult drop(void *memory) { ATTACHED; alive--; free(memory); return 0; }
static CUresult put(CUstream stream, Step step) {
    ATTACHED;
    CUgraph work = stream->capture ? stream->capture : &stream->queued;
    work->steps[work->count++] = step;
    return 0;
}

CUresult cuInit(unsigned flags) { REQUIRE(!flags); return no_device ? CUDA_ERROR_NO_DEVICE : 0; }
CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_NO_DEVICE ? "no device" : error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : NULL;
    return 0;
}
CUresult cuDriverGetVersion(int *version) { *version = 12060; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) { strncpy(name, "Orin", size); return 0; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 7 : 0;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = (CUcontext)&alive; return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { REQUIRE(context == (CUcontext)&alive); current = context; return 0; }

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { ATTACHED; *address = (CUdeviceptr)make(size); return 0; }
CUresult cuMemAllocHost(void **address, size_t size) {
    ATTACHED;
    if (size > 1 << 30) return CUDA_ERROR_OUT_OF_MEMORY;
    *address = make(size);
    return 0;
}
CUresult cuMemFree(CUdeviceptr address) { return drop((void *)address); }
CUresult cuMemFreeHost(void *address) { return drop(address); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
    return put(stream, (Step){(void *)to, from, size});
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    return put(stream, (Step){to, (void *)from, size});
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn kernel, void *data) { return put(stream, (Step){.kernel = kernel}); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ATTACHED;
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    *stream = make(sizeof **stream);
    return 0;
}
CUresult cuStreamDestroy(CUstream stream) { return drop(stream); }
CUresult cuStreamSynchronize(CUstream stream) {
    REQUIRE(!stream->capture);
    for (Step *step = stream->queued.steps; stream->queued.count; step++, stream->queued.count--)
        if (step->kernel) step->kernel(NULL); else memcpy(step->to, step->from, step->size);
    return 0;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    stream->capture = make(sizeof *stream->capture);
    return 0;
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) { *graph = stream->capture; stream->capture = NULL; return 0; }
CUresult cuGraphInstantiateWithFlags(CUgraphExec *replay, CUgraph graph, unsigned long long flags) {
    *replay = memcpy(make(sizeof **replay), graph, sizeof *graph);
    return 0;
}
CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
    ATTACHED;
    replays++;
    for (int index = 0; index < replay->work.count; index++) put(stream, replay->work.steps[index]);
    return 0;
}
CUresult cuGraphDestroy(CUgraph graph) { return drop(graph); }
CUresult cuGraphExecDestroy(CUgraphExec replay) { return drop(replay); }
