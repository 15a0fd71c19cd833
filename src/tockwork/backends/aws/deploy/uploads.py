"""The bucket that holds stacks' code: one for each account and region, with a folder a stack."""

from pathlib import Path

from botocore.exceptions import ClientError

from tockwork.backends.aws.account import Stack
from tockwork.backends.aws.blobs import delete_prefix
from tockwork.backends.aws.clients import error_code


class Uploads:
    def __init__(self, stack: Stack) -> None:
        self._s3 = stack.client("s3")
        self._region = stack.region
        self._prefix = f"{stack.name}/"
        self.account: str = stack.client("sts").get_caller_identity()["Account"]
        self._name = f"tockwork-code-{self.account}-{stack.region}"
        # Bucket names are global and this one can be guessed, so its owner is checked.
        self._bucket = {"Bucket": self._name, "ExpectedBucketOwner": self.account}

    def uri(self, name: str) -> str:
        return f"s3://{self._name}/{self._prefix}{name}"

    def url(self, name: str) -> str:
        return f"{self._s3.meta.endpoint_url}/{self._name}/{self._prefix}{name}"

    def names(self) -> set[str]:
        """What is there. Makes the bucket if need be."""
        if not self._exists():
            place = {"CreateBucketConfiguration": {"LocationConstraint": self._region}}
            self._s3.create_bucket(
                Bucket=self._name, **{} if self._region == "us-east-1" else place
            )
        listed = self._s3.list_objects_v2(**self._bucket, Prefix=self._prefix)
        return {one["Key"].removeprefix(self._prefix) for one in listed.get("Contents", [])}

    def put(self, name: str, archive: Path) -> None:
        owner = {"ExpectedBucketOwner": self.account}
        self._s3.upload_file(str(archive), self._name, self._prefix + name, ExtraArgs=owner)

    def delete(self, name: str) -> None:
        self._s3.delete_object(**self._bucket, Key=self._prefix + name)

    def delete_all(self) -> None:
        if self._exists():
            delete_prefix(self._s3, self._name, self._prefix)

    def _exists(self) -> bool:
        try:
            self._s3.head_bucket(**self._bucket)
        except ClientError as error:
            if error_code(error) in ("404", "NoSuchBucket"):
                return False
            raise
        return True
