# MODEL=/path/to/exported docker compose up
services:
  captioner:
    image: tensorflow/serving:2.19.1
    command:
      - --model_config_file=/config/models.config
      - --enable_batching
      - --batching_parameters_file=/config/batching.config
    volumes:
      - ${MODEL:?the folder that vscap export wrote}:/models/captioner:ro
      - .:/config:ro
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
