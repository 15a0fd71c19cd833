"""Large inputs, outputs, logs and watchers' positions, in S3."""

from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from tockwork.backends.aws.clients import error_code, reaching
from tockwork.errors import NotFound, Unavailable


class S3Blobs:
    """The client is made on first use, since most invocations touch no blob."""

    def __init__(self, client: Callable[[], Any], bucket: str) -> None:
        self._client = client
        self._bucket = bucket

    def put(self, name: str, content: bytes) -> None:
        with reaching("S3"):
            self._client().put_object(Bucket=self._bucket, Key=name, Body=content)

    def get(self, name: str) -> bytes | None:
        with reaching("S3"):
            try:
                return bytes(
                    self._client().get_object(Bucket=self._bucket, Key=name)["Body"].read()
                )
            except ClientError as error:
                if error_code(error) == "NoSuchKey":
                    return None
                raise

    def copy(self, source: str, target: str) -> None:
        with reaching("S3"):
            try:
                self._client().copy_object(
                    Bucket=self._bucket,
                    Key=target,
                    CopySource={"Bucket": self._bucket, "Key": source},
                )
            except ClientError as error:
                if error_code(error) == "NoSuchKey":
                    raise NotFound(f"{source} is no longer stored") from error
                raise

    def delete(self, name: str) -> None:
        with reaching("S3"):
            self._client().delete_object(Bucket=self._bucket, Key=name)

    def delete_folder(self, folder: str) -> None:
        delete_prefix(self._client(), self._bucket, f"{folder}/")


def delete_prefix(s3: Any, bucket: str, prefix: str) -> None:
    with reaching("S3"):
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            if objects := [{"Key": one["Key"]} for one in page.get("Contents", [])]:
                answer = s3.delete_objects(Bucket=bucket, Delete={"Objects": objects})
                if errors := answer.get("Errors"):
                    raise Unavailable(f"S3 kept {errors[0]['Key']}: {errors[0]['Message']}")
