/* Captions photos through libtensorflow's SavedModel loader, which is the one that TF Serving uses.
   Usage: serve MODEL INPUT_OP OUTPUT_OP OUTPUT_INDEX PHOTO... */
#include <stdio.h>
#include <stdlib.h>
#include <tensorflow/c/c_api.h>

static void check(TF_Status *status) {
  if (TF_GetCode(status) == TF_OK) return;
  fprintf(stderr, "%s\n", TF_Message(status));
  exit(1);
}

int main(int argc, char **argv) {
  TF_Status *status = TF_NewStatus();
  TF_Graph *graph = TF_NewGraph();
  const char *tag = "serve";
  TF_Session *session =
      TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, NULL, status);
  check(status);

  int64_t count = argc - 5;
  TF_Tensor *photos = TF_AllocateTensor(TF_STRING, &count, 1, count * sizeof(TF_TString)), *captions;
  static char bytes[1 << 24];
  for (int i = 0; i < count; i++) {
    FILE *file = fopen(argv[5 + i], "rb");
    TF_TString *item = (TF_TString *)TF_TensorData(photos) + i;
    TF_StringInit(item);
    TF_StringCopy(item, bytes, fread(bytes, 1, sizeof bytes, file));
    fclose(file);
  }

  TF_Output input = {TF_GraphOperationByName(graph, argv[2]), 0};
  TF_Output output = {TF_GraphOperationByName(graph, argv[3]), atoi(argv[4])};
  TF_SessionRun(session, NULL, &input, &photos, 1, &output, &captions, 1, NULL, 0, NULL, status);
  check(status);
  for (int i = 0; i < count; i++) {
    TF_TString *caption = (TF_TString *)TF_TensorData(captions) + i;
    printf("%.*s\n", (int)TF_StringGetSize(caption), TF_StringGetDataPointer(caption));
  }
  return 0;
}
